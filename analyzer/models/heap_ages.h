/*
 * A container keeps its age when it moves: by realloc, or to a larger block that its thread has
 * just allocated in the same function. A block that has taken over an age is marked in the live
 * table.
 */
#pragma once

#include "common/map.h"
#include "format/live/live.h"

/* Ages below this are not handed on, which leaves out most of what a program reallocates. */
enum { YOUNGEST_CONTAINER = 1 << 20 };

/* A thread's latest calls. */
struct latest_calls {
	uint64_t address; /* these three are of its latest allocation */
	uint64_t size;
	uint32_t stack;
	uint64_t moved; /* the address of an old block that realloc has freed, or 0 */
	uint64_t moved_since;
	size_t unknown_free; /* its index in the owner's list, plus one, if no allocation came since
			      */
};

/* When the block's container was first allocated. `births` is the owner's, by address. */
static inline uint64_t block_birth(const struct map *births, const struct block *block)
{
	const struct map_entry *birth =
		block->tag & LIVE_MARKED ? map_find(births, block->address) : NULL;
	return birth ? birth->value : block->time;
}

/* Containers grow by a factor of about 1.25 to 4. */
static inline bool block_is_outgrown(const struct block *block, const struct latest_calls *latest)
{
	return latest->size - block->size - block->size / 4 < 3 * block->size;
}

/* Whether a block's end needs ages_hand_on. */
static inline bool block_may_be_container(const struct block *block, const struct event *event,
					  const struct latest_calls *latest)
{
	return block->tag & LIVE_MARKED ||
	       ((block_is_outgrown(block, latest) || event->heap_call == BY_REALLOC) &&
		event->time - block->time >= YOUNGEST_CONTAINER);
}

/* `stack` is that of the block which has ended. */
MUST_CHECK struct error *ages_hand_on(const struct catalog *catalog, struct live_owner *owner,
				      struct map *births, struct latest_calls *latest,
				      const struct block *block, uint32_t stack,
				      const struct event *event);

/* Gives the live block at that address an earlier birth. */
MUST_CHECK struct error *ages_backdate(struct live_owner *owner, struct map *births,
				       uint64_t address, uint64_t birth);
