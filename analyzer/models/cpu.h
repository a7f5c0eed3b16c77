/* The CPU model: samples added up by process, command name and stack. */
#pragma once

#include "analyzer/playback/playback.h"

struct cpu_site {
	uint32_t image;
	uint32_t thread_name; /* string */
	uint32_t stack;
	uint32_t unused;
	/* Not part of the site's identity: */
	uint64_t period;
	uint64_t samples;
};

struct cpu_model {
	const struct playback *playback;
	struct intern_table sites;
};

void cpu_model_init(struct cpu_model *model, const struct playback *playback);
void cpu_model_deinit(struct cpu_model *model);

/* A consumer. */
MUST_CHECK struct error *cpu_model_consume(void *context, const struct event_batch *batch);

/* Whether the samples' periods are nanoseconds, rather than counts of the sampled event. */
bool cpu_period_is_time(const struct playback *playback);
