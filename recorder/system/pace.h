/* Spaces out a job that the recorder repeats, by the CPU time that it takes. */
#pragma once

#include "common/units.h"
#include "recorder/system/clock.h"

struct pace {
	uint64_t start_time;
	uint64_t cpu_time;
};

static inline struct pace pace_begin(void)
{
	return (struct pace){ clock_now(), clock_read(CLOCK_THREAD_CPUTIME_ID) };
}

/* The CPU time that the job has taken so far. */
static inline uint64_t pace_cost(struct pace begun)
{
	return clock_read(CLOCK_THREAD_CPUTIME_ID) - begun.cpu_time;
}

/* When the job that has just ended is next due: after 100 ms, or so that it takes 2% of a CPU. */
static inline uint64_t pace_next_time(struct pace begun)
{
	return begun.start_time + MAX(100 * MILLISECOND, 50 * pace_cost(begun));
}
