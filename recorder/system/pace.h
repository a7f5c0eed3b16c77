/* Spaces out a job that the recorder repeats: every 100 ms, or so that it takes 2% of a CPU. */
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

/* When the job that has just ended is next due. */
static inline uint64_t pace_next_time(struct pace begun)
{
	uint64_t cost = pace_begin().cpu_time - begun.cpu_time;
	return begun.start_time + MAX(100 * MILLISECOND, 50 * cost);
}
