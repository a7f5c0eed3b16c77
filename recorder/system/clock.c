#include "recorder/system/clock.h"

#include <pthread.h>
#include <string.h>

#include "common/starts_with.h"
#include "recorder/system/small_file.h"

/* How far CLOCK_MONOTONIC is ahead of the kernel's clock in this process's time namespace. */
static int64_t namespace_offset;

static void read_namespace_offset(void)
{
	static const char clock_name[] = "monotonic";

	char line[80];
	if (!small_file_line("/proc/self/timens_offsets", line, sizeof(line)) ||
	    !starts_with(line, clock_name))
		return;
	char *rest;
	int64_t seconds = strtoll(line + strlen(clock_name), &rest, 10);
	namespace_offset = seconds * (int64_t)SECOND + strtoll(rest, NULL, 10);
}

uint64_t clock_now(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, read_namespace_offset);
	return clock_read(CLOCK_MONOTONIC) - namespace_offset;
}

uint64_t clock_at_wall_time(uint64_t wall_time)
{
	uint64_t wall_clock = clock_read(CLOCK_REALTIME);
	uint64_t now = clock_now();
	return now - MIN(now, wall_clock - MIN(wall_time, wall_clock));
}

struct timespec clock_deadline_in(uint64_t duration)
{
	uint64_t time = clock_read(CLOCK_MONOTONIC) + duration;
	return (struct timespec){ (time_t)(time / SECOND), (long)(time % SECOND) };
}
