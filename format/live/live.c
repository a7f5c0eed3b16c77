#include "format/live/live.h"

static const struct image *image_of(const struct live_space *live, const struct live_owner *owner)
{
	return catalog_image(live->catalog, owner->id);
}

static void drop_blocks(struct live_owner *owner)
{
	block_table_deinit(&owner->blocks);
	range_table_deinit(&owner->ranges);
}

void live_drop_owner(struct live_space *live, uint32_t id)
{
	struct live_owner *owner AUTO_FREE = TAKE(live->owners.items[id]);
	if (!owner)
		return;
	drop_blocks(owner);
	if (map_get_pointer(&live->current_of_pid, image_of(live, owner)->pid) == owner)
		map_remove(&live->current_of_pid, image_of(live, owner)->pid);
}

void live_deinit(struct live_space *live)
{
	VECTOR_FOR_EACH(owner, &live->owners) {
		if (*owner)
			drop_blocks(*owner);
		free(*owner);
	}
	vector_deinit(&live->owners);
	map_deinit(&live->current_of_pid);
}

static struct error *empty_owner(struct live_space *live, struct live_owner *owner, uint64_t time,
				 bool leaked)
{
	if (live->observer->owner_emptied)
		TRY(live->observer->owner_emptied(live->context, owner, time, leaked));
	drop_blocks(owner);
	return NULL;
}

static struct error *end_owner(struct live_space *live, struct live_owner *owner,
			       enum owner_state state, uint64_t time)
{
	if (owner->state != OWNER_RUNNING)
		return NULL;
	owner->state = state;
	owner->end_time = time;
	return empty_owner(live, owner, time, state == OWNER_EXITED);
}

/*
 * A pid has one image at a time, so of the new owner and the pid's current one, the earlier has
 * ended: by an exec, or by an exit that went unseen before a fork reused the pid. The new owner can
 * be the earlier one, when its first event is late or a checkpoint has left out its past.
 */
static struct error *succeed(struct live_space *live, struct live_owner *owner,
			     const struct event *event)
{
	struct map_entry *current;
	TRY(map_insert(&live->current_of_pid, image_of(live, owner)->pid, &current));
	struct live_owner *earlier = owner;
	bool begins_now = (event->kind == EVENT_FORK || event->kind == EVENT_EXEC) &&
			  !(event->flags & EVENT_LATE);
	if (!current->pointer || begins_now ||
	    image_of(live, owner)->start_time >= image_of(live, current->pointer)->start_time) {
		earlier = current->pointer;
		current->pointer = owner;
	}
	/* Attaching to a process says nothing of how an earlier image of its pid ended. */
	enum image_origin origin = image_of(live, current->pointer)->origin;
	if (!earlier || origin == IMAGE_ATTACHED)
		return NULL;
	return end_owner(live, earlier, origin == IMAGE_EXEC ? OWNER_REPLACED : OWNER_EXITED,
			 event->time);
}

struct error *live_add_owner(struct live_space *live, uint32_t id, const struct event *event)
{
	TRY(VECTOR_EXTEND(&live->owners, (size_t)id + 1));
	struct live_owner *owner = live->owners.items[id] = calloc(1, live->observer->owner_size);
	TRY_MEMORY(owner);
	owner->id = id;
	if (live->observer->owner_began)
		live->observer->owner_began(live->context, owner);
	return id ? succeed(live, owner, event) : NULL;
}

static struct error *follow_loss(struct live_space *live, const struct event *event)
{
	struct live_owner *owner = NULL;
	if (!event_concerns_all(event))
		TRY(live_find_owner(live, event, &owner));
	*(owner ? &owner->doubtful_before : &live->doubtful_before) =
		event->time + (event->time < UINT64_MAX);
	return live->observer->events_lost
		       ? live->observer->events_lost(live->context, owner, event)
		       : NULL;
}

struct error *live_follow(struct live_space *live, const struct event *event)
{
	enum source source = space_source(live->space);
	if (event_is_loss(event) && event->sources & source)
		return follow_loss(live, event);
	if (!event_has(event, IS_LIFECYCLE) || source == SOURCE_KMEM)
		return NULL;
	struct live_owner *owner;
	TRY(live_find_owner(live, event, &owner));
	return event->kind == EVENT_EXIT ? end_owner(live, owner, OWNER_EXITED, event->time) : NULL;
}

struct error *live_restart(struct live_space *live, uint64_t time)
{
	live->doubtful_before = 0;
	VECTOR_FOR_EACH(owner, &live->owners) {
		if (!*owner)
			continue;
		(*owner)->doubtful_before = 0;
		TRY(empty_owner(live, *owner, time, false));
	}
	return NULL;
}

struct error *live_finish(struct live_space *live, uint64_t time)
{
	VECTOR_FOR_EACH(slot, &live->owners) {
		struct live_owner *owner = *slot;
		if (owner && owner->state == OWNER_RUNNING)
			TRY(end_owner(live, owner, OWNER_EXITED, time));
		else if (owner)
			TRY(empty_owner(live, owner, owner->end_time,
					owner->state == OWNER_EXITED));
	}
	return NULL;
}

/*
 * Whether a late free leaves this block alone. If the block replaced another, the free was meant
 * for that one, which is already gone. Either way, the order of the two is a guess.
 */
bool live_spares(const struct live_space *live, struct block *block)
{
	bool replaced = block->tag & LIVE_REPLACED;
	block->tag &= ~LIVE_REPLACED;
	live_doubt(live, block);
	return replaced;
}

struct error *live_apply_range(struct live_space *live, struct live_owner *owner,
			       const struct event *event)
{
	const struct live_observer *observer = live->observer;
	uint64_t start = event->block.address;
	uint64_t end = start + MIN(event->block.size, UINT64_MAX - start);
	uint32_t tag = LIVE_UNTRACKED;
	if (event_allocates(event))
		TRY(observer->choose_tag(live->context, owner, event, &tag));

	uint64_t next = start;
	for (struct range *range;
	     next < end && (range = range_table_find(&owner->ranges, next, end - next));) {
		next = range->block.address + range->block.size;
		if (event->flags & EVENT_LATE && tag != LIVE_UNTRACKED)
			live_doubt(live, &range->block);
		else if (event->flags & EVENT_LATE && live_spares(live, &range->block))
			continue;
		struct live_ending ending = { *range, start - MIN(start, range->block.address),
					      next - MIN(next, end) };
		TRY(range_table_cut(&owner->ranges, range, ending.head, ending.tail));
		TRY(observer->block_ended(live->context, owner, &ending, event));
	}
	if (tag == LIVE_UNTRACKED || start == end)
		return NULL;

	struct block block = live_new_block(live, event, tag);
	block.size = end - start;
	block.tag |= next != start ? LIVE_REPLACED : 0;
	TRY(range_table_add(&owner->ranges, &block));
	return observer->block_began ? observer->block_began(live->context, owner, &block, event)
				     : NULL;
}

uint64_t live_count_blocks(const struct live_space *live)
{
	uint64_t count = 0;
	VECTOR_FOR_EACH(owner, &live->owners)
		count += *owner ? (*owner)->blocks.count + (*owner)->ranges.count : 0;
	return count;
}

struct error *live_visit(const struct live_owner *owner,
			 struct error *(*visit)(void *, const struct range *), void *context)
{
	struct block block;
	for (size_t at = 0; block_table_next(&owner->blocks, &at, &block);)
		TRY(visit(context, &(struct range){ block, block.size }));
	return range_table_visit(&owner->ranges, visit, context);
}
