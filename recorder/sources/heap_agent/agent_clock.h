/*
 * The agent's stamps, and their conversion to the recorder's clock.
 *
 * Where the kernel itself keeps time by the CPU's cycle counter, stamps are cycles, which are
 * cheaper to read. Times are then interpolated between moments at which both clocks were read.
 */
#pragma once

#include "recorder/agent/protocol.h"

struct clock_reading {
	uint64_t stamp;
	uint64_t time;
};

struct agent_clock {
	const struct preload_settings *settings;
	struct clock_reading latest;
	struct clock_reading base; /* the rate is measured from this reading to the latest */
	struct clock_reading next_base;
	uint64_t rate; /* nanoseconds in 2^32 stamps */
};

/* Fills in what the settings say about stamps. */
void agent_clock_init(struct agent_clock *clock, struct preload_settings *settings);

uint64_t agent_clock_stamp(const struct agent_clock *clock);
void agent_clock_update(struct agent_clock *clock);

/* These two conversions are valid only for moments up to the last update. */
uint64_t agent_clock_stamp_at(const struct agent_clock *clock, uint64_t time);

static inline uint64_t agent_clock_time_at(const struct agent_clock *clock, uint64_t stamp)
{
	uint64_t age = (__uint128_t)(clock->latest.stamp - stamp) * clock->rate >> 32;
	return clock->latest.time - age;
}
