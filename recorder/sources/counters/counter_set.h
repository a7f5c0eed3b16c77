/* The counters of a recording: those that were asked for, and that this machine has. */
#pragma once

#include <linux/perf_event.h>

#include "bpf/counters_wire.h"
#include "recorder/pipeline/pipeline.h"
#include "recorder/sources/counters/config.h"

struct counter {
	const char *name;
	struct perf_event_attr attributes;
};

struct counter_set {
	struct counter counters[WIRE_MAX_COUNTERS];
	unsigned count;
};

/* Tries each counter, on a CPU or else on a thread, and fills in the header's lists. */
MUST_CHECK struct error *counter_set_init(struct counter_set *set,
					  const struct counters_config *config, bool for_cpus,
					  struct pipeline *pipeline);

/*
 * Completes an event and adds it. `readings` has one for each counter, except those with a bit in
 * `absent`. The wall time goes in front of them.
 */
MUST_CHECK struct error *counter_set_add_snapshot(const struct counter_set *set,
						  struct order *order, struct event event,
						  const struct wire_reading *readings,
						  unsigned absent);

/* The error for a counter that perf_event_open has just refused. */
ERROR_RESULT struct error *counter_refused(const char *name);

/* Whether the counter needs no hardware counter, and so is never multiplexed. */
static inline bool counter_is_software(const struct counter *counter)
{
	return counter->attributes.type == PERF_TYPE_SOFTWARE;
}
