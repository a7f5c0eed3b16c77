#include "analyzer/models/heap_leaks.h"

#include "common/units.h"

/*
 * A trend needs half a history, so a life shorter than 16 of these periods has none. Over a shorter
 * life, one burst of allocations at the start would look like growth.
 */
#define FIRST_TICK_PERIOD (32 * MILLISECOND)

void heap_start_clock(const struct heap *heap, struct heap_owner *owner)
{
	const struct playback *playback = heap->playback;
	uint64_t start = MAX(catalog_image(playback->catalog, owner->live.id)->start_time,
			     MAX(playback->selection.from, playback->status->start_time));
	owner->clock.period = MAX(FIRST_TICK_PERIOD, playback->header->time_resolution);
	owner->clock.next_tick =
		heap->features & HEAP_LEAKS ? start + owner->clock.period : UINT64_MAX;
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

struct error *heap_advance_clock(struct heap *heap, struct heap_owner *owner, uint64_t time)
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

	uint64_t age = settlement->time - MIN(block->time, settlement->time);
	if (block->time < heap->playback->selection.from || age < heap->older_than)
		return NULL;

	struct heap_site *site = heap_site(heap, live_tag(block));
	amount_add(&site->leaked, amount_of(block->size, range->whole_size, heap->sample_interval));
	site->oldest_age = MAX(site->oldest_age, age);
	if (!(heap->features & HEAP_OBJECTS))
		return NULL;
	return VECTOR_PUSH(&heap->objects, (struct heap_object){ block->address, block->size, age,
								 live_tag(block) });
}

struct error *heap_count_leaks(struct heap *heap, struct heap_owner *owner, uint64_t time)
{
	TRY(live_visit(&owner->live, count_leak, &(struct settlement){ heap, time }));
	TRY(heap_advance_clock(heap, owner, time));
	OWNER_FOR_EACH_SITE(site, heap, owner) {
		if (site->history)
			heap->histories.items[site->history - 1].last += (float)site->live.bytes;
	}
	return NULL;
}
