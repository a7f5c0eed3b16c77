/* Samples of one kind, added up by process, command name and stack. Each weighs its period. */
#pragma once

#include "analyzer/playback/playback.h"

struct weighted_stack {
	uint32_t image;
	uint32_t thread_name; /* string */
	uint32_t stack;
	uint32_t unused;
	/* Not part of the row's identity: */
	uint64_t weight;
	uint64_t samples;
};

struct weighted_stacks {
	const struct playback *playback; /* NULL until it is set up */
	enum event_kind kind;
	struct intern_table rows;
};

/* Joins the playback as a consumer, so it must not move afterwards. */
MUST_CHECK struct error *weighted_stacks_init(struct weighted_stacks *stacks,
					      struct playback *playback, enum event_kind kind);
void weighted_stacks_deinit(struct weighted_stacks *stacks);

/* Whether the periods of CPU samples are nanoseconds, rather than counts of the sampled event. */
bool cpu_period_is_time(const struct playback *playback);
