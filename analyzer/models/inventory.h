/* Counts a trace's events and notes its processes' lives. */
#pragma once

#include "analyzer/playback/event_names.h"
#include "analyzer/playback/playback.h"
#include "common/units.h"

struct process_record {
	uint64_t events;
	uint64_t end_time;
	bool exited;
	bool status_known;
	uint32_t status; /* as wait(2) encodes it */
};

struct inventory {
	const struct playback *playback;
	uint64_t events[EVENT_KIND_COUNT];
	uint64_t total;
	uint64_t late;
	uint64_t whole_stacks;
	uint64_t cut_stacks;
	uint64_t checkpoint_blocks;
	VECTOR(struct process_record) images; /* as long as the catalog's, after the last batch */
};

void inventory_deinit(struct inventory *inventory);

/* A consumer. Start with `{ .playback = playback }`. */
MUST_CHECK struct error *inventory_consume(void *context, const struct event_batch *batch);

/* The events of all kinds that go by this name. */
uint64_t inventory_count(const struct inventory *inventory, const char *name);

/* Whether the image is selected, and had started by the window's end. */
bool inventory_lists(const struct inventory *inventory, uint32_t image);
