/*
 * The descendants that still run after the command has ended, such as a daemon.
 *
 * That there are none is known only in two steps, since a process may fork and exit at any moment:
 * none is found running, and the feed then catches up with that time and reports no new process.
 */
#pragma once

#include "recorder/targets/processes.h"
#include "recorder/targets/strays.h"

struct survivors {
	tid_vector pids; /* as of the last search */
	struct strays strays; /* unused unless it has a mark */
	uint64_t none_since; /* when a search last found none, or 0 if that no longer holds */
	bool are_gone;
};

void survivors_deinit(struct survivors *survivors);

/* Takes note of a new descendant. It does no harm to name one twice, or one that has gone. */
MUST_CHECK struct error *survivors_notice_start(struct survivors *survivors, uint32_t pid);

/*
 * Call it in each round once the command has ended. `fed_until` is the time up to which the feed
 * has reported. If afterwards there are no `pids` and they are not gone, another round will tell
 * more.
 */
MUST_CHECK struct error *survivors_update(struct survivors *survivors,
					  const struct processes *processes, uint64_t fed_until);

/* Warns of each one, since the trace lacks its future. */
MUST_CHECK struct error *survivors_warn(const struct survivors *survivors,
					struct processes *processes);
