#include "analyzer/models/heap_leaks.h"

static NEVER_INLINE void apply_losses(const struct heap *heap, struct heap_site *site)
{
	uint64_t of_all = loss_log_earliest(&heap->losses, site->losses_seen);
	uint64_t of_owner =
		loss_log_earliest(&heap_owner(heap, site->owner)->losses, site->losses_seen);
	uint64_t from = MIN(of_all, of_owner);
	if (from != UINT64_MAX && (site->live_count || site->last_change >= from))
		site->uncertain = true;
	site->losses_seen = heap->loss_count;
}

/* Losses do not visit the sites. Each site takes note of them before it next changes. */
static inline void catch_up(const struct heap *heap, struct heap_site *site)
{
	if (UNLIKELY(site->losses_seen != heap->loss_count))
		apply_losses(heap, site);
}

/* Nor do peaks visit the levels, so this is the way to one that is to change. */
static inline struct site_level *current_level(const struct heap *heap, uint32_t site)
{
	struct site_level *level = &heap->levels.items[site];
	if (level->peaks_seen != heap->peaks) {
		level->peaks_seen = heap->peaks;
		level->peak = level->live;
	}
	return level;
}

static NEVER_INLINE struct error *add_site(struct heap *heap, struct heap_owner *owner,
					   const struct event *event, uint32_t *id)
{
	struct heap_site site = {
		.owner = owner->live.id,
		.stack = event->stack,
		.label = event->label,
		.image = heap->image,
		.heap_call = event->heap_call,
		.losses_seen = heap->loss_count,
		.next_of_owner = owner->first_site,
	};
	size_t known = heap->sites.count;
	TRY(intern_table_add_under(&heap->sites, site.stack, &site, id));
	if (heap->sites.count > known)
		owner->first_site = *id + 1;
	if (heap->features & HEAP_PEAK)
		TRY(VECTOR_EXTEND(&heap->levels, heap->sites.count));
	if (heap->features & HEAP_TEMPORARY)
		TRY(VECTOR_EXTEND(&heap->temporaries, heap->sites.count));
	TRY(VECTOR_EXTEND(&heap->site_of_stack, (size_t)event->stack + 1));
	heap->site_of_stack.items[event->stack] = *id + 1;
	return NULL;
}

/* A block's tag is its site. Another process's kernel block is not counted. */
static inline struct error *choose_tag(void *context, struct live_owner *owner,
				       const struct event *event, uint32_t *id)
{
	struct heap *heap = context;
	*id = LIVE_UNTRACKED;
	if (!heap->selected)
		return NULL;
	if (event->stack < heap->site_of_stack.count && heap->site_of_stack.items[event->stack]) {
		*id = heap->site_of_stack.items[event->stack] - 1;
		const struct heap_site *site = heap_site(heap, *id);
		if (site->owner == owner->id && site->label == event->label)
			return NULL;
	}
	return add_site(heap, (struct heap_owner *)owner, event, id);
}

static inline void add_live(struct heap *heap, struct live_owner *owner, uint32_t id,
			    struct amount amount, uint64_t time)
{
	struct heap_site *site = heap_site(heap, id);
	catch_up(heap, site);
	site->live_count++;
	if (heap->features & HEAP_PEAK)
		amount_add(&current_level(heap, id)->live, amount);
	site->last_change = time;
	heap->live_bytes += amount.bytes;
	((struct heap_owner *)owner)->live_bytes += amount.bytes;
}

static inline void remove_live(struct heap *heap, struct live_owner *owner, uint32_t id,
			       struct amount amount, uint64_t time)
{
	struct heap_site *site = heap_site(heap, id);
	catch_up(heap, site);
	site->live_count--;
	if (heap->features & HEAP_PEAK) {
		struct amount *live = &current_level(heap, id)->live;
		amount_subtract(live, amount);
		if (!site->live_count)
			*live = (struct amount){ 0 }; /* without the rounding errors */
	}
	site->last_change = time;
	heap->live_bytes -= amount.bytes;
	((struct heap_owner *)owner)->live_bytes -= amount.bytes;
}

static void note_peak(struct heap *heap, uint64_t time)
{
	heap->peak_bytes = heap->live_bytes;
	heap->peak_time = time;
	heap->peaks++;
}

static struct error *open_window(struct heap *heap)
{
	for (uint32_t id = 0; id < heap->sites.count; id++) {
		struct heap_site *site = heap_site(heap, id);
		catch_up(heap, site);
		site->uncertain_before_window = site->uncertain;
		site->uncertain = false;
		site->history.frees = 0;
	}
	heap->in_window = true;
	note_peak(heap, playback_start(heap->playback));
	return heap->watcher ? heap->watcher->window_opens(heap->watcher_context) : NULL;
}

/* A thread's latest block stays a candidate for "temporary" until the thread allocates again. */
static NEVER_INLINE struct error *note_latest(struct heap *heap, struct heap_owner *owner,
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

static NEVER_INLINE void note_freed(struct heap *heap, struct heap_owner *owner, struct block block,
				    uint64_t time)
{
	if (!map_find(&owner->latest_by_address, block.address))
		return;
	map_remove(&owner->latest_by_address, block.address);
	if (block.time < heap->playback->selection.from)
		return;
	struct amount amount = amount_of(block.size, block.size, heap->sample_interval);
	amount_add(&heap->temporaries.items[live_tag(&block)], amount);
	amount_add(&heap->temporary, amount);
	if (heap->ledger)
		heap_ledger_note(heap->ledger, LEDGER_TEMPORARY, &block, amount, time);
}

static NEVER_INLINE struct error *show_to_watcher(struct heap *heap, struct heap_owner *owner,
						  uint64_t address)
{
	heap->until_watched = !heap->watcher	      ? UINT32_MAX
			      : heap->sample_interval ? 0
						      : WATCHED_STRIDE - 1;
	return heap->watcher ? heap->watcher->block_began(heap->watcher_context, owner, address)
			     : NULL;
}

/* For the first allocation after a free that is still of interest. */
static NEVER_INLINE struct error *follow_free(struct heap_owner *owner, struct latest_calls *latest,
					      const struct event *event)
{
	struct unknown_frees *frees = &owner->life.unknown_frees;
	if (latest->unknown_free && latest->unknown_free <= frees->list.count)
		frees->list.items[latest->unknown_free - 1].after = event->block.address;
	bool has_moved = latest->moved && event->block.replaces == latest->moved;
	latest->moved = latest->unknown_free = 0;
	return has_moved ? ages_backdate(&owner->live, &owner->births, event->block.address,
					 latest->moved_since)
			 : NULL;
}

static inline struct error *block_began(void *context, struct live_owner *owner,
					const struct block *block, const struct event *event)
{
	struct heap *heap = context;
	struct heap_site *site = heap_site(heap, live_tag(block));
	struct amount amount = amount_of(block->size, block->size, heap->sample_interval);
	add_live(heap, owner, live_tag(block), amount, event->time);
	footprint_add(&((struct heap_owner *)owner)->footprint, footprint_of_blocks(amount));
	if (UNLIKELY(heap->ledger))
		heap_ledger_note(
			heap->ledger, heap->from_checkpoint ? LEDGER_RESTORED : LEDGER_ALLOCATED,
			block, amount,
			heap->from_checkpoint ? heap->playback->status->end_time : event->time);
	if (UNLIKELY(site->image != heap->image))
		site->image = 0;
	heap->recent_high = MAX(heap->recent_high, heap->live_bytes);
	if (heap->in_window && heap->live_bytes > heap->peak_bytes)
		note_peak(heap,
			  heap->from_checkpoint ? heap->playback->status->end_time : event->time);
	if (UNLIKELY(!heap->until_watched--))
		TRY(show_to_watcher(heap, (struct heap_owner *)owner, block->address));
	if (heap->from_checkpoint)
		return NULL;
	life_note_allocation(&((struct heap_owner *)owner)->life, event->time);
	struct latest_calls *latest = heap->latest;
	latest->address = block->address;
	latest->size = block->size;
	latest->stack = event->stack;
	if (UNLIKELY(latest->moved | latest->unknown_free))
		TRY(follow_free((struct heap_owner *)owner, latest, event));
	if (heap->in_window) {
		amount_add(&site->allocated, amount);
		amount_add(&heap->allocated, amount);
	}
	return heap->features & HEAP_TEMPORARY
		       ? note_latest(heap, (struct heap_owner *)owner, event)
		       : NULL;
}

static inline struct error *note_death(struct heap *heap, struct heap_owner *owner,
				       const struct block *block, struct amount amount,
				       const struct event *event)
{
	struct heap_site *site = heap_site(heap, live_tag(block));
	site->history.frees++;
	owner->life.frees++;
	if (UNLIKELY(block_may_be_container(block, event, heap->latest)) &&
	    heap->live.space == SPACE_HEAP)
		TRY(ages_hand_on(heap->playback->catalog, &owner->live, &owner->births,
				 heap->latest, block, site->stack, event));
	return life_is_same_tick(&owner->life, block->time, event->time)
		       ? NULL
		       : history_add_dead(&heap->histories, &site->history, &owner->life, block,
					  amount.bytes, amount.bytes_variance, event->time);
}

static inline void keep_part(struct heap *heap, struct live_owner *owner, const struct range *was,
			     uint64_t size, uint64_t time)
{
	struct amount amount = amount_of(size, was->whole_size, heap->sample_interval);
	add_live(heap, owner, live_tag(&was->block), amount, time);
	if (heap->ledger)
		heap_ledger_note(heap->ledger, LEDGER_RESTORED, &was->block, amount, time);
}

static inline struct error *block_ended(void *context, struct live_owner *owner,
					const struct live_ending *ending, const struct event *event)
{
	struct heap *heap = context;
	const struct block *block = &ending->was.block;
	uint64_t whole = ending->was.whole_size;
	struct amount amount = amount_of(block->size, whole, heap->sample_interval);
	remove_live(heap, owner, live_tag(block), amount, event->time);
	((struct heap_owner *)owner)->footprint.bytes -= footprint_of_blocks(amount);
	if (UNLIKELY(heap->ledger))
		heap_ledger_note(heap->ledger, LEDGER_FREED, block, amount, event->time);
	if (ending->head)
		keep_part(heap, owner, &ending->was, ending->head, event->time);
	if (ending->tail)
		keep_part(heap, owner, &ending->was, ending->tail, event->time);
	if (heap->features & HEAP_TEMPORARY && !event_allocates(event) &&
	    block->size - ending->head - ending->tail == whole)
		note_freed(heap, (struct heap_owner *)owner, *block, event->time);
	if (!(heap->features & HEAP_LEAKS))
		return NULL;
	if (UNLIKELY(ending->head || ending->tail))
		amount = amount_of(block->size - ending->head - ending->tail, whole,
				   heap->sample_interval);
	return note_death(heap, (struct heap_owner *)owner, block, amount, event);
}

/* The kernel's addresses pass through tasks that are not recorded, so their reuse says nothing. */
static struct error *block_missed(void *context, struct live_owner *owner,
				  const struct event *event)
{
	const struct heap *heap = context;
	if (!(heap->features & HEAP_LEAKS) || heap->live.space != SPACE_HEAP || !heap->in_window)
		return NULL;
	struct unknown_frees *frees = &((struct heap_owner *)owner)->life.unknown_frees;
	size_t listed = frees->list.count;
	TRY(unknown_frees_add(frees, (struct unknown_free){ event->block.address, event->time,
							    .before = heap->latest->address }));
	heap->latest->unknown_free = frees->list.count > listed ? frees->list.count : 0;
	return NULL;
}

static void block_doubted(void *heap, const struct block *block)
{
	heap_site(heap, live_tag(block))->uncertain = true;
}

static void owner_began(void *heap, struct live_owner *owner)
{
	heap_begin_life(heap, (struct heap_owner *)owner);
}

static struct error *owner_emptied(void *context, struct live_owner *live, uint64_t time,
				   bool leaked)
{
	struct heap *heap = context;
	struct heap_owner *owner = (struct heap_owner *)live;
	if (leaked && heap->watcher)
		TRY(heap->watcher->owner_ends(heap->watcher_context, owner, time));
	if (leaked && heap->features & HEAP_LEAKS)
		TRY(heap_count_leaks(heap, owner, time));
	else if (live->state == OWNER_RUNNING && heap->features & HEAP_LEAKS)
		TRY(heap_bridge_restart(heap, owner, time));
	if (heap->ledger && !owner->outlives_window)
		TRY(heap_close_in_ledger(heap, owner, time, leaked));
	OWNER_FOR_EACH_SITE(site, heap, owner) {
		catch_up(heap, site);
		site->last_change = site->live_count ? time : site->last_change;
		site->live_count = 0;
		if (heap->features & HEAP_PEAK)
			current_level(heap, site - heap_site(heap, 0))->live = (struct amount){ 0 };
		/* A free that came after the exit may have been meant for any of its leaks. */
		site->uncertain |= live->freed_after_end && site->leaked.blocks > 0;
	}
	heap->live_bytes -= owner->live_bytes;
	owner->live_bytes = owner->footprint.bytes = 0;
	map_deinit(&owner->latest_by_tid);
	map_deinit(&owner->latest_by_address);
	map_deinit(&owner->births);
	return NULL;
}

static struct error *events_lost(void *context, struct live_owner *owner, const struct event *event)
{
	struct heap *heap = context;
	if (heap->features & HEAP_LEAKS)
		TRY(unseen_spans_add(owner ? &((struct heap_owner *)owner)->life.unseen
					   : &heap->histories.unseen,
				     event));
	return loss_log_add(owner ? &((struct heap_owner *)owner)->losses : &heap->losses,
			    ++heap->loss_count, MIN(event->span.from, event->time));
}

static const struct live_observer observer = {
	choose_tag,  block_ended,  block_doubted,
	block_began, owner_began,  owner_emptied,
	events_lost, block_missed, sizeof(struct heap_owner),
};

struct error *heap_create(const struct playback *playback, enum space space, struct heap **heap)
{
	TRY_ALLOCATE(*heap, 1);
	**heap = (struct heap){
		.live = { space, playback->catalog, &observer, .context = *heap },
		.playback = playback,
		.sample_interval = playback_sample_interval(playback, space),
		.scans.playback = playback,
	};
	INTERN_TABLE_INIT(&(*heap)->shares, struct heap_share, unused);
	INTERN_TABLE_INIT(&(*heap)->sites, struct heap_site, image);
	rss_check_init(&(*heap)->rss_check, playback);
	return NULL;
}

void heap_destroy(struct heap *heap)
{
	if (!heap)
		return;
	for (uint32_t id = 0; id < heap->live.owners.count; id++) {
		struct heap_owner *owner = heap_owner(heap, id);
		if (!owner)
			continue;
		map_deinit(&owner->latest_by_tid);
		map_deinit(&owner->latest_by_address);
		map_deinit(&owner->births);
		vector_deinit(&owner->losses.losses);
		life_deinit(&owner->life);
	}
	live_deinit(&heap->live);
	rss_check_deinit(&heap->rss_check);
	intern_table_deinit(&heap->sites);
	histories_deinit(&heap->histories);
	scans_deinit(&heap->scans);
	intern_table_deinit(&heap->shares);
	vector_deinit(&heap->latest_calls);
	vector_deinit(&heap->temporaries);
	vector_deinit(&heap->levels);
	vector_deinit(&heap->objects);
	vector_deinit(&heap->losses.losses);
	vector_deinit(&heap->site_of_stack);
	free(heap);
}

/*
 * Consumes one thread's events, up to the window's start. This is the
 * analyzer's hottest loop, so the observer's functions are inlined into it.
 */
static FLATTEN struct error *consume_run(struct heap *heap, const struct event **next,
					 const struct event *end)
{
	const struct event *event = *next;
	struct live_owner *live;
	TRY(live_find_owner(&heap->live, event, &live));
	heap->image = playback_image(heap->playback, event);
	heap->selected = playback_selects(heap->playback, heap->image);
	/* Until the first allocation, runs are one event long so that none is overlooked. */
	heap->saw_allocation |= event_allocates(event);
	if (!heap->selected && space_source(heap->live.space) != SOURCE_KMEM) {
		++*next;
		return NULL;
	}
	TRY(VECTOR_EXTEND(&heap->latest_calls, (size_t)event->thread + 1));
	heap->latest = &heap->latest_calls.items[event->thread];
	uint64_t until = heap->in_window ? UINT64_MAX : heap->playback->selection.from;
	until = heap->saw_allocation ? until : 0;
	return live_apply_run(&heap->live, &observer, live, next, end, until);
}

/* A scan may be all that the trace has of a process's heap, so it too brings an owner. */
static NEVER_INLINE struct error *follow_scan(struct heap *heap, const struct event *event)
{
	struct live_owner *owner;
	TRY(live_find_owner(&heap->live, event, &owner));
	heap->scans.keeps_details = heap->features & HEAP_LEAKS;
	return owner->state == OWNER_RUNNING ? scans_follow(&heap->scans, event) : NULL;
}

static struct error *follow_other(struct heap *heap, const struct event *event)
{
	if (event->kind == EVENT_SCAN)
		return heap->live.space == SPACE_HEAP ? follow_scan(heap, event) : NULL;
	if (heap->live.space == SPACE_HEAP)
		TRY(rss_check_follow(&heap->rss_check, event));
	if ((event->kind == EVENT_RSS || event->kind == EVENT_REGION) &&
	    heap->live.space == SPACE_HEAP && heap->sample_interval) {
		struct live_owner *owner;
		TRY(live_find_owner(&heap->live, event, &owner));
		struct life *life = &((struct heap_owner *)owner)->life;
		TRY(event->kind == EVENT_RSS ? life_note_rss(life, event)
					     : life_note_region(life, event));
	}
	if (heap->watcher)
		TRY(heap->watcher->other_event(heap->watcher_context, event));
	return live_follow(&heap->live, event);
}

struct error *heap_consume(void *context, const struct event_batch *batch)
{
	struct heap *heap = context;
	const struct playback *playback = heap->playback;
	if (batch->restart) {
		TRY(live_restart(&heap->live, playback->status->end_time));
		TRY(rss_check_restart(&heap->rss_check));
		if (heap->watcher)
			TRY(heap->watcher->restart(heap->watcher_context));
	}
	heap->from_checkpoint = batch->checkpoint;
	const struct event *event = batch->events;
	while (batch->count && event < batch->events + batch->count) {
		/* Opening it after a checkpoint would clear the doubts about those blocks. */
		uint64_t time = batch->checkpoint ? playback->status->end_time : event->time;
		if (!heap->in_window && time >= playback->selection.from)
			TRY(open_window(heap));
		if (!heap->in_window && !playback_has_earlier_blocks(playback) &&
		    !event_has(event, IS_INCIDENT | IS_LIFECYCLE))
			event++;
		else if (event_space(event) == heap->live.space)
			TRY(consume_run(heap, &event, batch->events + batch->count));
		else
			TRY(follow_other(heap, event++));
	}
	if (batch->end && !heap->in_window)
		TRY(open_window(heap));
	if (!batch->end)
		return NULL;
	VECTOR_FOR_EACH(owner, &heap->live.owners) {
		if (*owner)
			((struct heap_owner *)*owner)->outlives_window =
				(*owner)->state == OWNER_RUNNING;
	}
	return live_finish(&heap->live, playback_end(playback));
}
