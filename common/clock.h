/* Reads the system's clocks. */
#pragma once

#include <time.h>

#include "common/units.h"

static inline uint64_t nanoseconds_of(struct timespec time)
{
	return time.tv_sec * SECOND + time.tv_nsec;
}

/* In nanoseconds, or 0 if the clock cannot be read, as when its process has gone. */
static inline uint64_t clock_read(clockid_t clock)
{
	struct timespec time = { 0 };
	clock_gettime(clock, &time);
	return nanoseconds_of(time);
}
