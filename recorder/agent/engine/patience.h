/*
 * How long a thread waits for the recorder. It waits while the recorder makes progress or only
 * lacks a CPU, and for about a second otherwise, so a stopped or dead recorder never hangs it.
 */
#pragma once

#include "common/units.h"
#include "recorder/agent/ring/wakeup.h"

/*
 * No wait lasts longer than this without a look at the recorder. Naps are counted, and not timed,
 * so time that the thread itself spends stopped or waiting for a CPU uses no patience up.
 */
#define PATIENCE_NAP (200 * MILLISECOND)

/* It starts zeroed, and is zeroed again at any sign of progress. */
struct patience {
	uint64_t waited; /* since the last whole nap */
	uint32_t naps;
	uint32_t excused_naps;
};

/* Counts a wait that was in vain. False once there has been enough of that. */
bool patience_spend(struct patience *patience, uint64_t nanoseconds);

/* Sleeps until it is woken or for a nap, and counts that time as patience_spend does. */
bool patience_sleep(struct patience *patience, struct wakeup *wakeup, uint32_t ticket);

/* Whether a signal has stopped the recorder. False if the process cannot see it. */
bool recorder_is_stopped(void);
