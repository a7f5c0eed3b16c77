#include "analyzer/models/heap_owner.h"

#include <stddef.h>

enum { PREFETCH_DISTANCE = 12 };

struct error *heap_create(struct playback *playback, enum space space, unsigned features,
			  struct heap **heap)
{
	TRY_ALLOCATE(*heap, 1);
	**heap = (struct heap){
		.playback = playback,
		.space = space,
		.features = features,
		.sample_interval = space == SPACE_MMAP ? 0 : playback->header->sample_interval,
	};
	intern_table_init(&(*heap)->sites, sizeof(struct heap_site),
			  offsetof(struct heap_site, image));
	return NULL;
}

void heap_destroy(struct heap *heap)
{
	if (!heap)
		return;
	VECTOR_FOR_EACH(owner, &heap->owners)
		heap_owner_destroy(*owner);
	vector_deinit(&heap->owners);
	intern_table_deinit(&heap->sites);
	vector_deinit(&heap->histories);
	vector_deinit(&heap->objects);
	vector_deinit(&heap->losses.losses);
	map_deinit(&heap->latest_of_pid);
	vector_deinit(&heap->site_of_stack);
	free(heap);
}

static inline struct error *find_owner(struct heap *heap, const struct event *event,
				       struct heap_owner **owner)
{
	uint32_t id = in_kernel(heap) ? 0 : playback_image(heap->playback, event);
	if (UNLIKELY(id >= heap->owners.count || !heap->owners.items[id]))
		TRY(heap_owner_add(heap, id));
	*owner = heap->owners.items[id];
	return NULL;
}

static struct error *add_site(struct heap *heap, struct heap_owner *owner,
			      const struct event *event, uint32_t *id)
{
	struct heap_site site = {
		.owner = owner->id,
		.stack = event->stack,
		.label = event->label,
		.image = playback_image(heap->playback, event),
		.losses_seen = heap->loss_count,
		.next_of_owner = owner->first_site,
	};
	size_t known = heap->sites.count;
	TRY(intern_table_add(&heap->sites, &site, id));
	if (heap->sites.count > known)
		owner->first_site = *id + 1;
	TRY(VECTOR_EXTEND(&heap->site_of_stack, (size_t)event->stack + 1));
	heap->site_of_stack.items[event->stack] = *id + 1;
	return NULL;
}

static inline struct error *find_site(struct heap *heap, struct heap_owner *owner,
				      const struct event *event, uint32_t *id)
{
	if (event->stack < heap->site_of_stack.count && heap->site_of_stack.items[event->stack]) {
		*id = heap->site_of_stack.items[event->stack] - 1;
		const struct heap_site *site = heap_site(heap, *id);
		if (site->owner == owner->id && site->label == event->label)
			return NULL;
	}
	return add_site(heap, owner, event, id);
}

static inline void add_live(struct heap *heap, struct heap_site *site, struct amount amount,
			    uint64_t time)
{
	catch_up(heap, site);
	amount_add(&site->live, amount);
	site->live_count++;
	site->last_change = time;
	heap->live_bytes += amount.bytes;
}

static inline void remove_live(struct heap *heap, struct heap_site *site, struct amount amount,
			       uint64_t time)
{
	catch_up(heap, site);
	amount_subtract(&site->live, amount);
	if (!--site->live_count)
		site->live = (struct amount){ 0 }; /* without the rounding errors */
	site->last_change = time;
	heap->live_bytes -= amount.bytes;
}

static inline struct amount weigh(const struct heap *heap, const struct block *block)
{
	return amount_of(block->size, block->size, heap->sample_interval);
}

static void note_peak(struct heap *heap, uint64_t time)
{
	heap->peak_bytes = heap->live_bytes;
	heap->peak_time = time;
	heap->peaks++;
}

static void open_window(struct heap *heap)
{
	for (uint32_t id = 0; id < heap->sites.count; id++) {
		struct heap_site *site = heap_site(heap, id);
		catch_up(heap, site);
		site->uncertain_before_window = site->uncertain;
		site->uncertain = false;
	}
	heap->in_window = true;
	note_peak(heap, playback_start(heap->playback));
}

/* A thread's latest block stays a candidate for "temporary" until the thread allocates again. */
static struct error *note_latest(struct heap *heap, struct heap_owner *owner,
				 const struct event *event)
{
	uint32_t tid = catalog_thread(heap->playback->catalog, event->thread)->tid;
	const struct map_entry *previous = map_find(&owner->latest_by_tid, tid);
	const struct map_entry *candidate =
		previous ? map_find(&owner->latest_by_address, previous->value) : NULL;
	if (candidate && candidate->value == tid)
		map_remove(&owner->latest_by_address, previous->value);
	TRY(map_set(&owner->latest_by_tid, tid, event->block.address));
	return map_set(&owner->latest_by_address, event->block.address, tid);
}

static inline void note_freed(struct heap *heap, struct heap_owner *owner,
			      const struct block *block)
{
	if (!(heap->features & HEAP_TEMPORARY) ||
	    !map_find(&owner->latest_by_address, block->address))
		return;
	map_remove(&owner->latest_by_address, block->address);
	if (block->time < heap->playback->options->from)
		return;
	amount_add(&site_of(heap, block)->temporary, weigh(heap, block));
	amount_add(&heap->temporary, weigh(heap, block));
}

static struct error *cut_ranges(struct heap *heap, struct heap_owner *owner,
				const struct event *event)
{
	for (;;) {
		struct range_cut cut;
		TRY(range_table_cut(&owner->ranges, event->block.address, event->block.size, &cut));
		if (!cut.removed)
			return NULL;
		const struct block *block = &cut.range.block;
		struct heap_site *site = site_of(heap, block);
		uint64_t head = MAX(event->block.address, block->address) - block->address;
		uint64_t pieces[] = { head, block->size - head - cut.removed };
		uint64_t whole = cut.range.whole_size;
		remove_live(heap, site, amount_of(block->size, whole, heap->sample_interval),
			    event->time);
		for (size_t index = 0; index < ARRAY_LENGTH(pieces); index++) {
			if (pieces[index])
				add_live(heap, site,
					 amount_of(pieces[index], whole, heap->sample_interval),
					 event->time);
		}
		site->uncertain |= event->flags & EVENT_LATE;
		if (!event_allocates(event) && cut.removed == whole)
			note_freed(heap, owner, block);
	}
}

static struct error *free_range(struct heap *heap, struct heap_owner *owner,
				const struct event *event)
{
	struct range *range =
		event->flags & EVENT_LATE
			? range_table_find(&owner->ranges, event->block.address, event->block.size)
			: NULL;
	if (!range || !(range->block.tag & TAG_REPLACED_ANOTHER))
		return cut_ranges(heap, owner, event);
	/* As for a block: it was meant for the range that this one replaced. */
	range->block.tag &= ~TAG_REPLACED_ANOTHER;
	site_of(heap, &range->block)->uncertain = true;
	return NULL;
}

static ALWAYS_INLINE struct error *free_block(struct heap *heap, struct heap_owner *owner,
					      const struct event *event)
{
	struct block block;
	if (!block_table_remove(&owner->blocks, event->block.address, &block))
		return NULL;
	struct heap_site *site = site_of(heap, &block);
	if (UNLIKELY(event->flags & EVENT_LATE)) {
		site->uncertain = true;
		if (block.tag & TAG_REPLACED_ANOTHER) {
			/* This free was meant for that other block, which is already gone. */
			bool found;
			block.tag &= ~TAG_REPLACED_ANOTHER;
			return block_table_add(&owner->blocks, &block, &(struct block){ 0 },
					       &found);
		}
	}
	remove_live(heap, site, weigh(heap, &block), event->time);
	if (!event_allocates(event))
		note_freed(heap, owner, &block);
	return NULL;
}

static inline struct error *store_block(struct heap *heap, struct heap_owner *owner,
					const struct event *event, struct block *block)
{
	struct block replaced;
	bool found;
	TRY(block_table_add(&owner->blocks, block, &replaced, &found));
	if (!found)
		return NULL;
	remove_live(heap, site_of(heap, &replaced), weigh(heap, &replaced), event->time);
	site_of(heap, &replaced)->uncertain |= event->flags & EVENT_LATE;
	block->tag |= TAG_REPLACED_ANOTHER;
	return block_table_add(&owner->blocks, block, &replaced, &found);
}

static bool has_ranges(const struct heap *heap)
{
	return heap->space == SPACE_MMAP || heap->space == SPACE_PAGE;
}

/* What a thread's consecutive events have in common. */
struct run {
	struct heap_owner *owner;
	uint32_t image;
	bool selected;
	bool seeded; /* by a checkpoint: the blocks are live, but were allocated before this trace
		      */
};

static inline struct error *allocate(struct heap *heap, const struct run *run,
				     const struct event *event)
{
	struct heap_owner *owner = run->owner;
	heap->saw_allocation = true;
	struct block block = { event->block.address, event->block.size, event->time, 0 };
	if (has_ranges(heap)) {
		block.size = MIN(block.size, UINT64_MAX - block.address);
		if (range_table_find(&owner->ranges, block.address, block.size)) {
			block.tag = TAG_REPLACED_ANOTHER;
			TRY(cut_ranges(heap, owner, event));
		}
		if (!block.size)
			return NULL;
	}
	/* Another process's object is not counted, but it shows that the address was freed. */
	if (!run->selected)
		return free_block(heap, owner, event);

	uint32_t id;
	TRY(find_site(heap, owner, event, &id));
	block.tag |= id << TAG_SITE_SHIFT;
	TRY(has_ranges(heap) ? range_table_add(&owner->ranges, &block)
			     : store_block(heap, owner, event, &block));

	struct heap_site *site = heap_site(heap, id);
	struct amount amount = weigh(heap, &block);
	add_live(heap, site, amount, event->time);
	site->uncertain |= event->flags & (EVENT_LATE | EVENT_UNCERTAIN);
	if (UNLIKELY(site->image != run->image))
		site->image = 0;
	heap->recent_high = MAX(heap->recent_high, heap->live_bytes);
	if (heap->in_window && heap->live_bytes > heap->peak_bytes)
		note_peak(heap, run->seeded ? heap->playback->status->end_time : event->time);
	if (heap->in_window && !run->seeded) {
		amount_add(&site->allocated, amount);
		amount_add(&heap->allocated, amount);
	}
	return heap->features & HEAP_TEMPORARY && !run->seeded ? note_latest(heap, owner, event)
							       : NULL;
}

/* An exit ends its image. An exec ends the pid's earlier one, and so does a fork that reuses it. */
static struct error *follow_process(struct heap *heap, const struct event *event)
{
	struct heap_owner *current;
	TRY(find_owner(heap, event, &current));
	struct heap_owner *ended = event->kind == EVENT_EXIT ? current : current->earlier_of_pid;
	if (!ended || ended->state != OWNER_RUNNING)
		return NULL;
	return heap_owner_end(heap, ended,
			      event->kind == EVENT_EXEC ? OWNER_REPLACED : OWNER_EXITED,
			      event->time);
}

static struct error *note_loss(struct heap *heap, const struct event *event)
{
	if (!(event->sources & space_source(heap->space)))
		return NULL;
	struct heap_owner *owner = NULL;
	if (!event_concerns_all(event))
		TRY(find_owner(heap, event, &owner));
	return loss_log_add(owner ? &owner->losses : &heap->losses, ++heap->loss_count,
			    MIN(event->span.from, event->time));
}

static struct error *finish(struct heap *heap)
{
	if (!heap->in_window)
		open_window(heap);
	VECTOR_FOR_EACH(owner, &heap->owners) {
		if (*owner)
			TRY(heap_owner_finish(heap, *owner));
	}
	return NULL;
}

static struct error *consume_other(struct heap *heap, const struct event *event)
{
	switch (event->kind) {
	case EVENT_FORK:
	case EVENT_EXEC:
	case EVENT_EXIT:
		return in_kernel(heap) ? NULL : follow_process(heap, event);
	case EVENT_LOSS:
	case EVENT_GAP:
		return note_loss(heap, event);
	default:
		return NULL;
	}
}

/* Consumes one thread's events from *index on, up to the window's start or the owner's next tick.
 */
static struct error *consume_run(struct heap *heap, const struct event_batch *batch, size_t *index)
{
	const struct event *event = &batch->events[*index];
	const struct event *end = batch->events + batch->count;
	struct run run = { .image = playback_image(heap->playback, event),
			   .seeded = batch->checkpoint };
	TRY(find_owner(heap, event, &run.owner));
	struct heap_owner *owner = run.owner;
	run.selected = playback_selects(heap->playback, run.image);
	if (!run.selected && !in_kernel(heap)) {
		heap->saw_allocation |= event_allocates(event);
		++*index;
		return NULL;
	}
	if (event->time >= owner->clock.next_tick && !run.seeded)
		TRY(heap_owner_advance_clock(heap, owner, event->time));
	owner->freed_after_end |= owner->state != OWNER_RUNNING && !event_allocates(event);

	uint32_t thread = event->thread;
	uint64_t until = heap->in_window ? UINT64_MAX : heap->playback->options->from;
	until = owner->state == OWNER_RUNNING ? MIN(until, owner->clock.next_tick) : 0;
	do {
		if (end - event > 2 * PREFETCH_DISTANCE)
			block_table_prefetch(&owner->blocks, event[PREFETCH_DISTANCE].block.address,
					     event[2 * PREFETCH_DISTANCE].block.address);
		if (event_allocates(event))
			TRY(allocate(heap, &run, event));
		else
			TRY(has_ranges(heap) ? free_range(heap, owner, event)
					     : free_block(heap, owner, event));
	} while (++event < end && event->thread == thread && event_space(event) == heap->space &&
		 event->time < until);
	*index = event - batch->events;
	return NULL;
}

struct error *heap_consume(void *context, const struct event_batch *batch)
{
	struct heap *heap = context;
	if (batch->restart) {
		VECTOR_FOR_EACH(owner, &heap->owners) {
			if (*owner)
				heap_owner_forget_blocks(heap, *owner,
							 heap->playback->status->end_time);
		}
	}
	for (size_t index = 0; index < batch->count;) {
		const struct event *event = &batch->events[index];
		/* Opening it after a checkpoint would clear the doubts about those blocks. */
		uint64_t time = batch->checkpoint ? heap->playback->status->end_time : event->time;
		if (!heap->in_window && time >= heap->playback->options->from)
			open_window(heap);
		if (event_space(event) == heap->space) {
			TRY(consume_run(heap, batch, &index));
		} else {
			TRY(consume_other(heap, event));
			index++;
		}
	}
	return batch->end ? finish(heap) : NULL;
}

struct error *heap_warn_of_silence(const struct heap *heap, struct warnings *warnings)
{
	const struct playback *playback = heap->playback;
	if (heap->space != SPACE_HEAP || heap->saw_allocation ||
	    playback->options->to < playback->status->end_time)
		return NULL;
	return warnings_add(warnings, WARNING_LOUD,
			    "NO ALLOCATION WAS RECORDED, so this report proves nothing: %s",
			    heap->sample_interval
				    ? "record with a smaller --sample"
				    : "the target may have an allocator of its own; try "
				      "--space mmap, or record with another --via");
}
