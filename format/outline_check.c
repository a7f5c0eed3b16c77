#include "format/outline_check.h"

#include "format/outline.h"

void outline_check_deinit(struct outline_check *check)
{
	event_decoder_destroy(check->decoder);
	event_block_destroy(check->block);
}

struct error *outline_check_begin(struct outline_check *check, const struct coded_events *chunk)
{
	struct outline outline;
	check->is_active = chunk->header->kind == CHUNK_EVENTS &&
			   outline_find(chunk->header, chunk->bytes, &outline);
	if (!check->is_active)
		return NULL;
	if (!check->decoder) {
		TRY_ALLOCATE(check->block, 1);
		TRY(event_decoder_create(&check->decoder));
	}
	check->omitted = outline.omitted;
	check->matched = 0;
	TRY(event_decoder_begin(
		check->decoder,
		&(struct coded_events){ chunk->header, chunk->resolution, outline.payload, true }));
	event_decoder_fill(check->decoder, check->block);
	return NULL;
}

/* Returns NULL at the outline's end. */
static const struct event *next_of_outline(struct outline_check *check)
{
	while (check->matched == check->block->count) {
		if (check->block->is_last)
			return NULL;
		check->matched = 0;
		event_decoder_fill(check->decoder, check->block);
	}
	return &check->block->events[check->matched++];
}

/* The decoder zeroes all of an event that its kind does not use. */
static bool are_same(const struct event *event, const struct event *other)
{
	struct event copy;
	memcpy(&copy, event, sizeof(copy));
	if (event->kind == EVENT_COUNTERS && other->kind == EVENT_COUNTERS &&
	    memcmp(event->counters.readings, other->counters.readings,
		   COUNTERS_MAX * sizeof(struct counter_reading)) == 0)
		copy.counters.readings = other->counters.readings;
	return memcmp((const void *)&copy, (const void *)other, sizeof(copy)) == 0;
}

static bool agrees_with(struct outline_check *check, const struct event_block *block)
{
	for (const struct event *event = block->events; event < block->events + block->count;
	     event++) {
		if (check->omitted & KIND(event->kind))
			continue;
		const struct event *repeated = next_of_outline(check);
		if (!repeated || !are_same(event, repeated))
			return false;
	}
	return !block->is_last || (!next_of_outline(check) && !check->block->error);
}

void outline_check_follow(struct outline_check *check, struct event_block *block)
{
	if (!check->is_active || block->error || agrees_with(check, block))
		return;
	block->error = error_create("a chunk's outline differs from its events");
	block->is_last = true;
}
