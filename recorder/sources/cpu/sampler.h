/* The perf events that run the sampling program. */
#pragma once

#include "recorder/kernel/perf_event.h"
#include "recorder/sources/cpu/config.h"
#include "recorder/targets/target_events.h"

struct sampler {
	struct perf_event_attr attributes;
	const char *name; /* of the event */
	int program; /* its descriptor, to be set before an event is opened */
	descriptor_vector events; /* closing these ends the sampling, and frees all that it has */
};

/* Chooses the event, and makes sure that this machine can sample it. */
MUST_CHECK struct error *sampler_init(struct sampler *sampler, const struct cpu_config *config);

/* The `open` of an event_opener. */
MUST_CHECK struct error *sampler_open(void *sampler, struct event_place place);
