#include "analyzer/models/heap_owner.h"

#include "common/units.h"

/* Half a history of these is the shortest life that has a trend. */
/* Over a shorter life than 16 of these, one burst of allocations at the start would be a trend. */
#define FIRST_TICK_PERIOD (32 * MILLISECOND)

#define OWNER_FOR_EACH_SITE(site, heap, owner)                                                     \
	for (struct heap_site * (site) = linked_site(heap, (owner)->first_site); (site);           \
	     (site) = linked_site(heap, (site)->next_of_owner))

static struct heap_site *linked_site(const struct heap *heap, uint32_t id_plus_one)
{
	return id_plus_one ? heap_site(heap, id_plus_one - 1) : NULL;
}

struct error *heap_owner_add(struct heap *heap, uint32_t id)
{
	const struct playback *playback = heap->playback;
	const struct image *image = catalog_image(playback->catalog, id);
	struct map_entry *latest;
	TRY(map_insert(&heap->latest_of_pid, image->pid, &latest));
	TRY(VECTOR_EXTEND(&heap->owners, (size_t)id + 1));
	TRY_ALLOCATE(heap->owners.items[id], 1);

	uint64_t start =
		MAX(MAX(image->start_time, playback->options->from), playback->status->start_time);
	uint64_t period = MAX(FIRST_TICK_PERIOD, playback->header->time_resolution);
	*heap->owners.items[id] = (struct heap_owner){
		.clock.period = period,
		.clock.next_tick = heap->features & HEAP_TRENDS ? start + period : UINT64_MAX,
		.id = id,
		.earlier_of_pid = latest->pointer,
	};
	latest->pointer = heap->owners.items[id];
	return NULL;
}

static void drop_blocks(struct heap_owner *owner)
{
	block_table_deinit(&owner->blocks);
	range_table_deinit(&owner->ranges);
	map_deinit(&owner->latest_by_tid);
	map_deinit(&owner->latest_by_address);
}

void heap_owner_destroy(struct heap_owner *owner)
{
	if (!owner)
		return;
	drop_blocks(owner);
	vector_deinit(&owner->losses.losses);
	free(owner);
}

void heap_site_apply_losses(const struct heap *heap, struct heap_site *site)
{
	const struct heap_owner *owner = heap->owners.items[site->owner];
	uint64_t of_all = loss_log_earliest(&heap->losses, site->losses_seen);
	uint64_t of_owner = loss_log_earliest(&owner->losses, site->losses_seen);
	uint64_t from = MIN(of_all, of_owner);
	if (from != UINT64_MAX && (site->live_count || site->last_change >= from))
		site->uncertain = true;
	site->losses_seen = heap->loss_count;
}

static struct error *find_history(struct heap *heap, struct heap_site *site,
				  struct history **history)
{
	if (!site->history) {
		TRY(VECTOR_EXTEND(&heap->histories, heap->histories.count + 1));
		site->history = heap->histories.count;
	}
	*history = &heap->histories.items[site->history - 1];
	return NULL;
}

struct error *heap_owner_advance_clock(struct heap *heap, struct heap_owner *owner, uint64_t time)
{
	struct history_clock *clock = &owner->clock;
	while (time >= clock->next_tick && clock->next_tick != UINT64_MAX) {
		uint64_t due = (time - clock->next_tick) / clock->period + 1;
		uint32_t ticks = clock->ticks + MIN(due, HISTORY_LENGTH - clock->ticks);
		uint64_t latest = clock->next_tick + (ticks - clock->ticks - 1) * clock->period;
		OWNER_FOR_EACH_SITE(site, heap, owner) {
			if (!site->live_count && !site->history)
				continue;
			struct history *history;
			TRY(find_history(heap, site, &history));
			for (uint32_t tick = clock->ticks; tick < ticks; tick++)
				history->points[tick] = (float)site->live.bytes;
			if (ticks == HISTORY_LENGTH)
				history_thin(history);
		}
		clock->ticks = ticks == HISTORY_LENGTH ? ticks / 2 : ticks;
		clock->period *= ticks == HISTORY_LENGTH ? 2 : 1;
		clock->next_tick = latest + MIN(clock->period, UINT64_MAX - latest);
	}
	return NULL;
}

struct settlement {
	struct heap *heap;
	uint64_t time;
};

static struct error *count_leak(void *context, const struct range *range)
{
	const struct settlement *settlement = context;
	struct heap *heap = settlement->heap;
	const struct block *block = &range->block;
	const struct options *options = heap->playback->options;
	uint64_t age = settlement->time - MIN(block->time, settlement->time);
	if (block->time < options->from || age < options->older_than)
		return NULL;

	struct heap_site *site = site_of(heap, block);
	amount_add(&site->leaked, amount_of(block->size, range->whole_size, heap->sample_interval));
	site->oldest_age = MAX(site->oldest_age, age);
	if (!(heap->features & HEAP_OBJECTS))
		return NULL;
	return VECTOR_PUSH(&heap->objects, (struct heap_object){ block->address, block->size, age,
								 block->tag >> TAG_SITE_SHIFT });
}

static struct error *count_leaks(struct heap *heap, struct heap_owner *owner, uint64_t time)
{
	struct settlement settlement = { heap, time };
	struct block block;
	for (size_t at = 0; block_table_next(&owner->blocks, &at, &block);)
		TRY(count_leak(&settlement, &(struct range){ block, block.size }));
	TRY(range_table_visit(&owner->ranges, count_leak, &settlement));

	TRY(heap_owner_advance_clock(heap, owner, time));
	OWNER_FOR_EACH_SITE(site, heap, owner) {
		if (site->history)
			heap->histories.items[site->history - 1].last += (float)site->live.bytes;
	}
	return NULL;
}

void heap_owner_forget_blocks(struct heap *heap, struct heap_owner *owner, uint64_t time)
{
	OWNER_FOR_EACH_SITE(site, heap, owner) {
		catch_up(heap, site);
		heap->live_bytes -= site->live.bytes;
		site->last_change = site->live_count ? time : site->last_change;
		site->live = (struct amount){ 0 };
		site->live_count = 0;
	}
	drop_blocks(owner);
}

struct error *heap_owner_end(struct heap *heap, struct heap_owner *owner, enum owner_state state,
			     uint64_t time)
{
	if (state == OWNER_EXITED)
		TRY(count_leaks(heap, owner, time));
	heap_owner_forget_blocks(heap, owner, time);
	owner->state = state;
	owner->end_time = time;
	owner->clock.next_tick = UINT64_MAX;
	return NULL;
}

struct error *heap_owner_finish(struct heap *heap, struct heap_owner *owner)
{
	/* An owner that has ended may have got late blocks since. */
	if (owner->state == OWNER_RUNNING)
		TRY(heap_owner_end(heap, owner, OWNER_EXITED, playback_end(heap->playback)));
	else
		TRY(heap_owner_end(heap, owner, owner->state, owner->end_time));
	OWNER_FOR_EACH_SITE(site, heap, owner)
		site->uncertain |= owner->freed_after_end && site->leaked.blocks > 0;
	return NULL;
}
