/*
 * How soon the recorder's loop gets a CPU. Only a privileged recorder is granted any of this.
 *
 * While a rule is missing, each event carries kilobytes of stack, so a few milliseconds of waiting
 * on a busy machine already cut stacks. The loop therefore wakes at real-time priority. So that it
 * cannot starve anything, it keeps that priority only for a short burst of work.
 */
#pragma once

#include <stdbool.h>

#include "recorder/system/poller.h"

struct priority {
	bool may_hurry;
	bool hurrying;
	uint64_t awake_since;
};

/* For the calling thread. Without `may_hurry` it only gets a larger share. */
void priority_init(struct priority *priority, bool may_hurry);
void priority_deinit(struct priority *priority);

/* Waits for news between two rounds of the loop; not at all if `longest` is 0. */
void priority_rest(struct priority *priority, struct poller *poller, uint64_t longest);
