/*
 * Finds the processes that start in a followed unit, from /proc alone.
 *
 * A process is examined once, at the second look that finds it past systemd's set-up. So a look
 * costs little more than the listing, a service's first second is undisturbed, and the short
 * commands around it, such as ExecStartPre and ExecReload, are passed over.
 */
#pragma once

#include "recorder/targets/process_tree.h"

struct newcomers {
	struct map listed; /* from each pid to its stage */
	uint64_t next_look;
};

/* Fills a zeroed tree with the processes whose turn it is. Between looks there are none. */
MUST_CHECK struct error *newcomers_find(struct newcomers *newcomers, struct process_tree *tree);

void newcomers_deinit(struct newcomers *newcomers);
