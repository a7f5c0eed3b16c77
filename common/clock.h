/* Reads the system's clocks. */
#pragma once

#include <time.h>

#include "common/units.h"

/* In nanoseconds, or 0 if the clock cannot be read, as when its process has gone. */
static inline uint64_t clock_read(clockid_t clock)
{
	struct timespec time = { 0 };
	clock_gettime(clock, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}
