/*
 * How soon the recorder's loop gets a CPU. Only a privileged recorder is granted any of this.
 *
 * Until the recorder has supplied an unwind rule that a BPF program lacks, each event there carries
 * kilobytes of stack. A few milliseconds of waiting on a busy machine then use up the room for
 * those, and cut stacks. The loop therefore wakes at real-time priority. So that it cannot starve
 * anything, it keeps that priority only for a short burst of work.
 */
#pragma once

#include <stdbool.h>

#include "recorder/system/poller.h"

struct priority {
	bool may_hurry;
	bool hurrying;
	uint64_t awake_since;
};

/* Lowers the calling thread's nice value, and with `may_hurry` allows it real-time bursts. */
void priority_init(struct priority *priority, bool may_hurry);
void priority_deinit(struct priority *priority);

/* Waits for news between two rounds of the loop; not at all if `longest` is 0. */
void priority_rest(struct priority *priority, struct poller *poller, uint64_t longest);
