/*
 * The BPF programs that take snapshots, and the perf events of each CPU that they read.
 *
 * The first copy follows context switches and serves user functions. A kernel function needs a copy
 * of its own, as the kernel ties an fentry program to its target when it loads it.
 */
#pragma once

#include "recorder/kernel/core.h"
#include "recorder/sources/counters/counter_set.h"
#include "recorder/uprobes/attach.h"
#include "skeletons/counters.h"

struct counting_programs {
	const struct core *core;
	struct counters_bpf *first;
	struct probe_program on_user_probe;
	descriptor_vector events;
};

/* After a failure, deinit is still to be called. */
MUST_CHECK struct error *counting_programs_init(struct counting_programs *programs,
						const struct core *core,
						const struct counter_set *set,
						const count_requests *requests);
void counting_programs_deinit(struct counting_programs *programs);

/* Replaces *copy by one that shares the first one's maps, with no program chosen for loading. */
MUST_CHECK struct error *counting_programs_open_copy(const struct counting_programs *programs,
						     uint32_t function, struct counters_bpf **copy);

MUST_CHECK struct error *counting_programs_load(const struct counting_programs *programs,
						struct counters_bpf *copy);
