/* The perf events that run the sampling program: on the targets' threads, or on every CPU. */
#pragma once

#include "recorder/kernel/perf_event.h"
#include "recorder/sources/recording.h"

struct sampler {
	struct recording *recording;
	struct perf_event_attr attributes;
	const char *name; /* of the event */
	int program; /* to be set before the start */
	VECTOR(int) events;
};

/* Chooses the event, and makes sure that this machine can sample it. */
MUST_CHECK struct error *sampler_init(struct sampler *sampler, struct recording *recording);

/* Stops sampling. */
void sampler_deinit(struct sampler *sampler);

MUST_CHECK struct error *sampler_start(struct sampler *sampler);

/* Samples a thread and its descendants. One that has exited is no error. */
MUST_CHECK struct error *sampler_add_thread(struct sampler *sampler, uint32_t tid);
