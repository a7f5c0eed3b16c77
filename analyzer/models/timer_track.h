/* Turns the timer's running totals into what each interval added. */
#pragma once

#include "analyzer/models/readings.h"
#include "analyzer/playback/playback.h"

struct timer_track {
	uint16_t known;
	uint64_t times[COUNTERS_MAX];
	struct counter_reading latest[COUNTERS_MAX];
};

/* The totals count from 0 at time 0, unless the trace lacks its start. */
void timer_track_init(struct timer_track *track, const struct playback *playback);

/* Returns whether this snapshot ends an interval of that counter. */
bool timer_track_step(struct timer_track *track, const struct event *event, unsigned counter,
		      uint64_t *since, struct counter_reading *difference);
