/* The perf events that run the sampling program. */
#pragma once

#include "recorder/kernel/perf_event.h"
#include "recorder/sources/cpu/config.h"
#include "recorder/targets/target_events.h"

struct sampler {
	struct perf_event_attr attributes;
	const char *name; /* of the event */
	int program; /* its descriptor, to be set before an event is opened */
	VECTOR(int) events;
};

/* Chooses the event, and makes sure that this machine can sample it. */
MUST_CHECK struct error *sampler_init(struct sampler *sampler, const struct cpu_config *config);

/* These two make a sampler an event_opener. Closing its events releases all that it has. */
MUST_CHECK struct error *sampler_open(void *sampler, struct event_place place);
void sampler_close_all(void *sampler);
