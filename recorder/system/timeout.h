/*
 * A limit on how long the recorder polls for a target to do something.
 *
 * A plain deadline also passes while the recorder is stopped or the machine is paused, and the
 * target is then given up on though it had no chance. So the time from one check to the next counts
 * for at most a tenth of the limit. Checks should come more often than that.
 */
#pragma once

#include "common/macros.h"
#include "recorder/system/clock.h"

struct timeout {
	uint64_t length;
	uint64_t spent;
	uint64_t checked_at;
};

static inline struct timeout timeout_begin(uint64_t length)
{
	return (struct timeout){ .length = length, .checked_at = clock_now() };
}

static inline bool timeout_has_expired(struct timeout *timeout)
{
	enum { FEWEST_CHECKS = 10 };

	uint64_t now = clock_now();
	timeout->spent += MIN(now - timeout->checked_at, timeout->length / FEWEST_CHECKS);
	timeout->checked_at = now;
	return timeout->spent >= timeout->length;
}
