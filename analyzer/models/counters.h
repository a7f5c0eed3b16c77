/* The counter model: pairs each call's two snapshots, and follows the timer's for the target. */
#pragma once

#include "analyzer/models/distribution.h"
#include "analyzer/models/timer_track.h"
#include "analyzer/playback/playback.h"

struct counted_call {
	uint64_t start_time;
	uint64_t duration;
	uint32_t thread;
	double values[COUNTERS_MAX]; /* scaled; NAN where unknown */
};

struct counted_function {
	const char *name;
	uint64_t calls; /* that ended in the window */
	uint64_t unmatched;
	/* A recursive call's counts are in the totals once, as part of the outermost call's. */
	struct counter_reading totals[COUNTERS_MAX];
	struct distribution per_call[COUNTERS_MAX]; /* scaled; of the calls in which it ran */
	uint64_t calls_read[COUNTERS_MAX]; /* those with a usable reading at both ends */
	VECTOR(struct counted_call) slowest; /* in that order */
};

struct target_counters {
	uint64_t from_time; /* the snapshots that the totals lie between */
	uint64_t to_time;
	uint16_t present;
	struct counter_reading totals[COUNTERS_MAX];
};

/* The model tells a listener of each call that ends in the window. */
struct call_listener {
	struct error *(*listen)(void *context, const char *function,
				const struct counted_call *call, uint64_t end_time);
	void *context;
};

struct counter_model {
	const struct playback *playback;
	const struct counter_names *names;
	size_t slowest_kept;
	VECTOR(struct counted_function) functions; /* the header's first */
	struct target_counters target;
	bool saw_timer;
	struct call_listener listener; /* optional */

	/* The rest is private. */
	struct map function_of_label; /* index plus one */
	struct intern_table lanes;
	struct map open_calls;
	uint64_t entries;
	struct timer_track timer;
};

/* Joins the playback as a consumer. */
MUST_CHECK struct error *counter_model_create(struct playback *playback, size_t slowest_kept,
					      struct counter_model **model);
void counter_model_destroy(struct counter_model *model);
DEFINE_AUTO(struct counter_model, counter_model_destroy)
