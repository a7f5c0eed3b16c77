/*
 * Finds the command's descendants that the agent has yet to report, for lack of a watcher.
 *
 * A daemon's parent can exit before the daemon has first run. The recorder could adopt orphans as a
 * subreaper, but they would see that in getppid, so it looks for them instead. Until its agent has
 * greeted, a child is in the recorder's own process group, or in one that was founded by a process
 * of the recording or by a child that such a process has announced. Only in those groups is a
 * process examined, for the agent's mark.
 */
#pragma once

#include "recorder/system/procfs.h"

struct strays {
	/* A part of the agent's variable that is this recording's alone. Its source sets it. */
	char mark[24];
	uint64_t *founders; /* a bit for each pid that the recording has had, or NULL */
};

void strays_deinit(struct strays *strays);

/* Takes note of a descendant, which may found a process group. */
MUST_CHECK struct error *strays_expect(struct strays *strays, uint32_t pid);

/* Appends those that run. Sets *unsure if it has met a process in the middle of an exec. */
MUST_CHECK struct error *strays_find(const struct strays *strays, tid_vector *pids, bool *unsure);
