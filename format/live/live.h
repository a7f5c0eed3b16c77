/*
 * The one engine that knows, from the events, which blocks of a space are live.
 *
 * Blocks belong to an *owner*: a process image, or the kernel. The engine holds the rules for
 * replaced blocks, partial frees, late events, exec, exit and loss, and tells an observer what they
 * come to. Memory follows the live blocks and the images, and an event costs constant time.
 *
 * The rules for whole blocks are in this header, so that the compiler can inline an observer's
 * functions into the loop over events.
 */
#pragma once

#include "common/map.h"
#include "format/header.h"
#include "format/live/range_table.h"

/* A block's tag has three flags. The observer's own tag lies above them. */
enum {
	LIVE_REPLACED = 1, /* it took the address of a block that was still live */
	LIVE_DOUBTFUL = 2, /* a late event bears on it, or it may be freed unseen */
	LIVE_MARKED = 4, /* the observer may set this in a live block */
	LIVE_TAG_SHIFT = 3,
};

/* An allocation with this tag is not kept. It only shows that its address had been freed. */
#define LIVE_UNTRACKED UINT32_MAX

enum owner_state { OWNER_RUNNING, OWNER_EXITED, OWNER_REPLACED /* by an exec */ };

struct live_owner {
	uint32_t id; /* the image, or 0 for the kernel */
	enum owner_state state; /* an owner that has ended can still get late events */
	uint64_t end_time;
	bool freed_after_end;
	uint64_t doubtful_before; /* because of a loss, older blocks may have been freed unseen */
	struct block_table blocks;
	struct range_table ranges;
};

/* A block as it was before an event ended it, and the bytes at its two ends that stay live. */
struct live_ending {
	struct range was;
	uint64_t head;
	uint64_t tail;
};

/* The first three functions are required. */
struct live_observer {
	struct error *(*choose_tag)(void *context, struct live_owner *owner,
				    const struct event *event, uint32_t *tag);
	struct error *(*block_ended)(void *context, struct live_owner *owner,
				     const struct live_ending *ending, const struct event *event);
	void (*block_doubted)(void *context, const struct block *block);

	/* Comes after the end of any block that the new one replaces. */
	struct error *(*block_began)(void *context, struct live_owner *owner,
				     const struct block *block, const struct event *event);
	void (*owner_began)(void *context, struct live_owner *owner);
	/* All of the owner's blocks are about to go at once. They leak if it exits with them. */
	struct error *(*owner_emptied)(void *context, struct live_owner *owner, uint64_t time,
				       bool leaked);
	/* The owner is NULL if the loss or gap concerns all of them. */
	struct error *(*events_lost)(void *context, struct live_owner *owner,
				     const struct event *event);

	/* A free has named a whole block that is not known, such as one from before an attach. */
	struct error *(*block_missed)(void *context, struct live_owner *owner,
				      const struct event *event);

	size_t owner_size; /* of the observer's own struct, which starts with a live_owner */
};

/* Set the first four members and zero the rest. */
struct live_space {
	enum space space;
	const struct catalog *catalog;
	const struct live_observer *observer;
	void *context;

	VECTOR(struct live_owner *) owners; /* by id; NULL for images without an event */
	struct map current_of_pid;
	uint64_t doubtful_before; /* for all owners */
};

void live_deinit(struct live_space *live);

/* Takes any event but the space's own allocations and frees, which go to live_apply_run. */
MUST_CHECK struct error *live_follow(struct live_space *live, const struct event *event);

/* Drops all blocks, none of them as a leak, because a checkpoint is about to list them anew. */
MUST_CHECK struct error *live_restart(struct live_space *live, uint64_t time);

/* Ends the trace: owners that still run exit, and the others give up their late blocks. */
MUST_CHECK struct error *live_finish(struct live_space *live, uint64_t time);

/* Forgets an owner without telling the observer, so that its image's id can be used again. */
void live_drop_owner(struct live_space *live, uint32_t id);

uint64_t live_count_blocks(const struct live_space *live);

/* Visits the owner's blocks in no order, until the first error. */
MUST_CHECK struct error *live_visit(const struct live_owner *owner,
				    struct error *(*visit)(void *, const struct range *),
				    void *context);

static inline uint32_t live_tag(const struct block *block)
{
	return block->tag >> LIVE_TAG_SHIFT;
}

static inline bool live_is_doubtful(const struct live_space *live, const struct live_owner *owner,
				    const struct block *block)
{
	return block->tag & LIVE_DOUBTFUL ||
	       block->time < MAX(owner->doubtful_before, live->doubtful_before);
}

/* These three serve the inline functions below. */
MUST_CHECK struct error *live_add_owner(struct live_space *live, uint32_t id,
					const struct event *event);
MUST_CHECK struct error *live_apply_range(struct live_space *live, struct live_owner *owner,
					  const struct event *event);
bool live_spares(const struct live_space *live, struct block *block);

/* The owner that an event concerns. Its first event adds it. */
static inline MUST_CHECK struct error *
live_find_owner(struct live_space *live, const struct event *event, struct live_owner **owner)
{
	bool in_kernel = space_source(live->space) == SOURCE_KMEM;
	uint32_t id = in_kernel ? 0 : catalog_thread(live->catalog, event->thread)->image;
	if (UNLIKELY(id >= live->owners.count || !live->owners.items[id]))
		TRY(live_add_owner(live, id, event));
	*owner = live->owners.items[id];
	return NULL;
}

static inline void live_doubt(const struct live_space *live, struct block *block)
{
	block->tag |= LIVE_DOUBTFUL;
	live->observer->block_doubted(live->context, block);
}

/* The block that an allocating event begins. */
static ALWAYS_INLINE struct block live_new_block(const struct live_space *live,
						 const struct event *event, uint32_t tag)
{
	struct block block = { event->block.address, event->block.size, event->time,
			       tag << LIVE_TAG_SHIFT };
	if (UNLIKELY(event->flags)) {
		struct block flagged = block; /* keeps `block` in registers on the usual path */
		flagged.tag |= event->flags & EVENT_REPLACED ? LIVE_REPLACED : 0;
		if (event->flags & (EVENT_LATE | EVENT_UNCERTAIN))
			live_doubt(live, &flagged);
		block.tag = flagged.tag;
	}
	return block;
}

static ALWAYS_INLINE MUST_CHECK struct error *live_apply_block(struct live_space *live,
							       const struct live_observer *observer,
							       struct live_owner *owner,
							       const struct event *event)
{
	uint32_t tag = LIVE_UNTRACKED;
	if (event_allocates(event))
		TRY(observer->choose_tag(live->context, owner, event, &tag));
	struct block old;
	bool found;
	if (tag == LIVE_UNTRACKED) {
		if (!block_table_remove(&owner->blocks, event->block.address, &old))
			return observer->block_missed
				       ? observer->block_missed(live->context, owner, event)
				       : NULL;
		if (UNLIKELY(event->flags & EVENT_LATE)) {
			struct block doubted = old;
			if (live_spares(live, &doubted))
				return block_table_add(&owner->blocks, &doubted, &old, &found);
		}
		return observer->block_ended(live->context, owner,
					     &(struct live_ending){ .was = { old, old.size } },
					     event);
	}

	struct block block = live_new_block(live, event, tag);
	TRY(block_table_add(&owner->blocks, &block, &old, &found));
	if (UNLIKELY(found)) {
		struct live_ending ending = { .was = { old, old.size } };
		if (event->flags & EVENT_LATE)
			live_doubt(live, &ending.was.block);
		TRY(live->observer->block_ended(live->context, owner, &ending, event));
		block.tag |= LIVE_REPLACED;
		TRY(block_table_add(&owner->blocks, &block, &old, &found));
	}
	return observer->block_began ? observer->block_began(live->context, owner, &block, event)
				     : NULL;
}

/*
 * Applies the event at *next, which is of this space and owner, and those that follow it from the
 * same thread and space before the time `until`. Leaves *next at the first that it did not apply.
 * `observer` is the space's own, given as a constant so that its functions are inlined.
 */
static ALWAYS_INLINE MUST_CHECK struct error *
live_apply_run(struct live_space *live, const struct live_observer *observer,
	       struct live_owner *owner, const struct event **next, const struct event *end,
	       uint64_t until)
{
	enum { SOON = 12, LATER = 2 * SOON };

	const struct event *event = *next;
	uint32_t thread = event->thread;
	enum space space = live->space;
	if (UNLIKELY(owner->state != OWNER_RUNNING)) {
		owner->freed_after_end |= !event_allocates(event);
		until = 0;
	}
	if (spaces[space].has_ranges)
		return live_apply_range(live, owner, (*next)++);
	do {
		if (end - event > LATER)
			block_table_prefetch(&owner->blocks, event[SOON].block.address,
					     event[LATER].block.address);
		TRY(live_apply_block(live, observer, owner, event));
	} while (++event < end && event->thread == thread && event_space(event) == space &&
		 event->time < until);
	*next = event;
	return NULL;
}

/* NULL if the space has had no event of that owner. */
static inline const struct live_owner *live_owner_of(const struct live_space *space, uint32_t id)
{
	return id < space->owners.count ? space->owners.items[id] : NULL;
}
