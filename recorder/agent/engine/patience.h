/*
 * How long a thread waits for the recorder, or for another thread. It waits while that makes
 * progress or only lacks a CPU, and for about a second otherwise, so one that is stopped or dead
 * never hangs it.
 */
#pragma once

#include "common/units.h"
#include "recorder/agent/seccomp_filter.h"
#include "recorder/agent/wakeup.h"

/*
 * No wait lasts longer than this without a look at the other. Naps are counted, and not timed,
 * so time that the thread itself spends stopped or waiting for a CPU uses no patience up.
 */
#define PATIENCE_NAP (200 * MILLISECOND)

/* It starts zeroed, and is zeroed again at any sign of progress. */
struct patience {
	uint64_t waited; /* since the last whole nap */
	uint32_t naps;
	uint32_t excused_naps;
	uint32_t awaited_tid; /* a thread of this process, or 0 for the recorder */
};

/* Counts a wait that was in vain. False once there has been enough of that. */
bool patience_spend(struct patience *patience, uint64_t nanoseconds);

/* Sleeps until it is woken or for a nap, and counts that time as patience_spend does. */
bool patience_sleep(struct patience *patience, struct wakeup *wakeup, uint32_t ticket);

/* As wakeup_wake, for threads in patience_sleep. */
void patience_wake(struct wakeup *wakeup, int sleepers);

/*
 * From before a seccomp filter is set, threads spin where they would sleep. They sleep again once
 * every filter has been seen to allow that. NULL stands for one that the kernel has refused.
 */
void patience_expect_filter(void);
void patience_judge_filter(const struct sock_fprog *filter);

/* Whether a signal has stopped the recorder, or it has ended. False if /proc cannot tell. */
bool recorder_is_stopped(void);
bool recorder_seems_dead(void);
