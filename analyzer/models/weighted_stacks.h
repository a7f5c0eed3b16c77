/* CPU samples, waits or both, added up by process, command name and stack. */
#pragma once

#include "analyzer/playback/playback.h"

enum activity { ON_CPU, BLOCKED, IN_RUN_QUEUE, ACTIVITY_COUNT };

/* Of a CPU sample or a wait. */
static inline enum activity activity_of(const struct event *event)
{
	if (event->kind != EVENT_WAIT)
		return ON_CPU;
	return event->wait_state == WAIT_RUNNABLE ? IN_RUN_QUEUE : BLOCKED;
}

struct wait_figures {
	double count; /* a sample stands for many */
	uint64_t longest;
	uint64_t unbroken; /* the time of the waits that fill the window */
	uint64_t stopped; /* the time for which a signal or a debugger held the thread */
	bool is_uncounted; /* the trace's times are too coarse to tell what a sample stands for */
};

static inline void wait_figures_add(struct wait_figures *sum, const struct wait_figures *added)
{
	sum->count += added->count;
	sum->longest = MAX(sum->longest, added->longest);
	sum->unbroken += added->unbroken;
	sum->stopped += added->stopped;
	sum->is_uncounted |= added->is_uncounted;
}

struct weighted_stack {
	uint32_t image;
	uint32_t thread_name; /* string */
	uint32_t stack;
	uint32_t activity;
	uint64_t tid; /* 0 unless there are waits, since threads can come by the thousand */
	/* Not part of the row's identity: */
	uint64_t weight;
	uint64_t events;
	uint64_t sampled_weight; /* the part that is an estimate */
	double variance;
	struct wait_figures waits;
};

/* A CPU takes less than this from a wake-up to the switch that it causes, even if it was idle. */
enum { BRIEF_QUEUE_NANOSECONDS = 100000 };

struct weighted_stacks {
	const struct playback *playback; /* NULL until it is set up */
	unsigned sources;
	struct intern_table rows;
	uint64_t brief_queue_time; /* in the run queue, whatever the sources */
};

/* Joins the playback as a consumer, so it must not move afterwards. */
MUST_CHECK struct error *weighted_stacks_init(struct weighted_stacks *stacks,
					      struct playback *playback, unsigned sources);
void weighted_stacks_deinit(struct weighted_stacks *stacks);

/* Whether the periods of CPU samples are nanoseconds, rather than counts of the sampled event. */
bool cpu_period_is_time(const struct playback *playback);
