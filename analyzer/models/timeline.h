/*
 * The timeline model: whatever the trace has of live bytes, RSS, allocation rates, CPU, waits and
 * counters, at even steps of the window. Create it, play the trace, and finish it.
 */
#pragma once

#include "analyzer/models/analysis.h"
#include "analyzer/models/timer_track.h"
#include "analyzer/playback/coverage.h"
#include "common/units.h"

enum series_unit {
	SERIES_BYTES, /* the most at any moment of the step */
	SERIES_BYTES_PER_SECOND, /* the others are means over the step */
	SERIES_PER_SECOND,
	SERIES_CPUS,
	SERIES_THREADS,
};

/* Whether a point is a time divided by the step's length. */
static inline bool unit_is_share_of_time(enum series_unit unit)
{
	return unit == SERIES_CPUS || unit == SERIES_THREADS;
}

struct series {
	const char *key; /* for JSON and CSV: "live_bytes" */
	const char *title; /* "live heap" */
	enum series_unit unit;
	VECTOR(double) values; /* one for each point; NAN where unknown */
	/* Of a counter: the span of the timer's snapshots, which can end within a step. */
	uint64_t measured_from;
	uint64_t measured_to;
	double highest;
	size_t highest_point;
	bool shown; /* the trace has it, and the query does not leave it out */
};

/* The counters follow, in the header's order. */
enum series_id {
	SERIES_LIVE,
	SERIES_RSS,
	SERIES_LOST,
	SERIES_ALLOCATED,
	SERIES_ALLOCATIONS,
	SERIES_TEMPORARY,
	SERIES_CPU,
	SERIES_BLOCKED,
	SERIES_RUN_QUEUE,
	SERIES_FIRST_COUNTER,
	SERIES_COUNT = SERIES_FIRST_COUNTER + COUNTERS_MAX,
};

struct timeline_query {
	enum cost cost; /* the only one to show, or COST_COUNT */
	uint64_t step; /* 0 to fit the length */
};

struct timeline {
	const struct playback *playback;
	struct heap *heap; /* the analysis's; NULL if no memory is shown */
	uint64_t start;
	uint64_t step; /* the last point reaches to the window's end instead */
	size_t points;
	struct series series[SERIES_COUNT];
	struct series unseen; /* above 0 where events were lost or went unseen */
	bool estimated;
	struct coverage coverage;
	struct warnings warnings;

	/* The rest is private. */
	struct timeline_query query;
	unsigned sources;
	/* The heap's figures before the events in hand: */
	uint64_t live_bytes;
	struct amount allocated;
	double temporary;
	struct map rss_by_pid;
	struct map exited_images;
	double rss;
	struct timer_track timer;
};

/* Joins the playback as a consumer, after the heap model that it observes. */
MUST_CHECK struct error *timeline_create(struct analysis *analysis, struct timeline_query query,
					 struct timeline **timeline);
void timeline_destroy(struct timeline *timeline);
DEFINE_AUTO(struct timeline, timeline_destroy)

/*
 * Leaves at most `max_points`, which can be up to 400, unless the query has a step. A `round_step`
 * is 1, 2 or 5 times a power of ten; the other kind comes closer to `max_points`.
 */
MUST_CHECK struct error *timeline_finish(struct timeline *timeline, size_t max_points,
					 bool round_step);

static inline uint64_t timeline_time(const struct timeline *timeline, size_t point)
{
	return timeline->start + point * timeline->step;
}
