/*
 * Estimates what the agent costs the targets, from what the receiver has seen of its work.
 *
 * Timing a call would cost as much as recording it, so each kind of work has a fixed price.
 */
#pragma once

#include "recorder/sources/source.h"

/* In nanoseconds. They depend on how the hooks are entered. */
struct agent_prices {
	double passed_call; /* that sampling lets through unrecorded */
	double event; /* in an exact recording */
	double sampled_event; /* it is rare, and so finds the caches cold */
	double new_stack; /* on top, for an event whose stack the agent had to send */
};

extern const struct agent_prices preload_prices;

/* The agents' work, as sums since the start. */
struct agent_work {
	uint64_t events;
	uint64_t stacks;
	uint64_t passed_calls; /* an estimate */
	uint64_t python_frames;
	uint64_t waited_stamps; /* by threads whose rings were full */
};

struct agent_meter {
	struct agent_work work;
	/* As of the last reading: */
	struct agent_work priced;
	uint64_t time;
	uint64_t target_time;
	uint64_t processor_time;
	uint64_t waiting_time;
};

/* A kept block of this size stands for interval / size blocks, each allocated and freed. */
static inline void agent_work_add_sample(struct agent_work *work, uint64_t interval, uint64_t size)
{
	work->passed_calls += 2 * (interval / MIN(MAX(size, 1), interval) - 1);
}

struct receiver;

/* Does the work of a source's `cost` hook. */
void receiver_read_cost(struct receiver *receiver, const struct agent_prices *prices,
			uint64_t target_time, struct source_cost *cost);
