/* Seeded events of every kind, with a catalog for them. Values are a mix of likely and extreme. */
#pragma once

#include "format/header.h"

struct random_events {
	uint64_t state;
	struct catalog catalog;
	struct trace_header header;
	uint64_t time;
	uint32_t thread;
	uint64_t released;
	uint64_t addresses[256]; /* used lately, so that blocks are freed and reused */
	struct counter_reading readings[COUNTERS_MAX];
};

void random_events_init(struct random_events *random, uint64_t seed, uint64_t resolution);
void random_events_deinit(struct random_events *random);

uint64_t random_below(struct random_events *random, uint64_t limit);

/* Times are multiples of the resolution, and never go back. Readings last until the next call. */
struct event random_event(struct random_events *random);

/* A block of a checkpoint: an allocating event from any time up to now. */
struct event random_live_block(struct random_events *random);
