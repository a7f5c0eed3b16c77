#include "recorder/sources/heap_agent/agent_clock.h"

#include "common/units.h"
#include "recorder/system/clock.h"
#include "recorder/system/small_file.h"

/* The kernel uses the cycle counter only if it is steady, and in step on all CPUs. */
static bool kernel_counts_cycles(void)
{
	char name[32];
	return small_file_line("/sys/devices/system/clocksource/clocksource0/current_clocksource",
			       name, sizeof(name)) &&
	       strcmp(name, MACHINE_CYCLE_CLOCK) == 0;
}

uint64_t agent_clock_stamp(const struct agent_clock *clock)
{
	finish_earlier_instructions();
	uint64_t now = clock->settings->counts_cycles ? read_cycles() : clock_now();
	finish_earlier_instructions();
	return now - clock->settings->origin;
}

/* Reads both clocks at nearly one moment. The quickest of a few tries was not interrupted. */
static struct clock_reading read_both(const struct agent_clock *clock)
{
	struct clock_reading best = { 0 };
	uint64_t quickest = UINT64_MAX;
	for (int attempt = 0; attempt < 3; attempt++) {
		uint64_t before = agent_clock_stamp(clock);
		uint64_t time = clock_now();
		uint64_t taken = agent_clock_stamp(clock) - before;
		if (taken < quickest)
			best = (struct clock_reading){ before + taken / 2, time };
		quickest = MIN(quickest, taken);
	}
	return best;
}

void agent_clock_init(struct agent_clock *clock, struct preload_settings *settings)
{
	*clock = (struct agent_clock){ .settings = settings, .rate = 1ULL << 32 };
	settings->counts_cycles = kernel_counts_cycles();
	settings->origin = 0;
	settings->origin = agent_clock_stamp(clock);
	clock->latest = clock->base = clock->next_base = read_both(clock);
}

void agent_clock_update(struct agent_clock *clock)
{
	struct clock_reading now = clock->latest = read_both(clock);
	if (now.stamp > clock->base.stamp)
		clock->rate = ((__uint128_t)(now.time - clock->base.time) << 32) /
					      (now.stamp - clock->base.stamp)
				      ?: 1;
	if (now.time - clock->next_base.time >= SECOND) {
		clock->base = clock->next_base;
		clock->next_base = now;
	}
}

uint64_t agent_clock_stamp_at(const struct agent_clock *clock, uint64_t time)
{
	if (time >= clock->latest.time)
		return clock->latest.stamp;
	__uint128_t age = ((__uint128_t)(clock->latest.time - time) << 32) / clock->rate;
	return age < clock->latest.stamp ? clock->latest.stamp - (uint64_t)age : 0;
}
