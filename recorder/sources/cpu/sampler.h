/* The perf events that run the sampling program. */
#pragma once

#include "recorder/kernel/perf_event.h"
#include "recorder/sources/cpu/config.h"
#include "recorder/targets/target_events.h"

struct sampler {
	struct perf_event_attr attributes;
	const char *name; /* of the event */
	/*
	 * A thread's own event starts a whole period away from its first sample, and so misses
	 * short threads. An event on each CPU misses none, and the program picks the targets.
	 */
	bool is_on_cpus;
	int program; /* its descriptor, to be set before an event is opened */
	descriptor_vector events; /* closing these ends the sampling, and frees all that it has */
};

/* Chooses the event, and makes sure that this machine can sample it. */
MUST_CHECK struct error *sampler_init(struct sampler *sampler, const struct cpu_config *config);

bool sampler_counts_time(const struct sampler *sampler);

/* How many events the threads have had, sampled or not. Only unless `is_on_cpus`. */
uint64_t sampler_count(const struct sampler *sampler);

/* The `open` of an event_opener. */
MUST_CHECK struct error *sampler_open(void *sampler, struct event_place place);
