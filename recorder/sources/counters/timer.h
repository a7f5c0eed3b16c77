/* Reads the counters of the whole target at intervals, as perf stat -I does. */
#pragma once

#include "recorder/sources/counters/counter_set.h"
#include "recorder/targets/target_events.h"

struct counter_timer {
	struct pipeline *pipeline;
	const struct counter_set *set;
	descriptor_vector events; /* a row of all counters for each thread or CPU */
	int cgroup; /* its folder while the events are being opened, or -1 */
	size_t online_cpus; /* when it started; 0 unless it has events for CPUs */
	uint64_t next_time;
};

/* Starts counting, before a command has run. The caller closes `events`, after a failure too. */
MUST_CHECK struct error *counter_timer_init(struct counter_timer *timer, struct targets *targets,
					    const struct counter_set *set);

/* Adds a snapshot if one is due. */
MUST_CHECK struct error *counter_timer_update(struct counter_timer *timer);

MUST_CHECK struct error *counter_timer_read(struct counter_timer *timer, uint64_t time);
