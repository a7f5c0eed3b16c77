/*
 * Turns --children, --name and --unit into pids, and tells the user whom that leaves out. It reads
 * only /proc, and needs no privileges.
 */
#pragma once

#include "recorder/targets/config.h"
#include "recorder/targets/process_tree.h"
#include "recorder/targets/processes.h"

/* Why a process that matches, or descends from a target, is left out. */
enum omission {
	OMITTED_CHILD, /* of a plain -p */
	OMITTED_FOREIGN,
	OMITTED_32_BIT,
	OMITTED_ANCESTOR, /* of the recorder */
	OMISSION_COUNT,
};

struct choice {
	tid_vector taken;
	tid_vector omitted[OMISSION_COUNT];
};

void choice_deinit(struct choice *choice);

/* Fails unless each name and unit has a process that can be taken. */
MUST_CHECK struct error *choice_check(const struct target_config *config);

/* Fills a zeroed choice from the processes that are not traced yet. */
MUST_CHECK struct error *choice_make(const struct target_config *config,
				     const struct process_tree *tree,
				     const struct processes *traced, struct choice *choice);

/* Warns of those that are left out, on stderr and in the trace. */
MUST_CHECK struct error *choice_warn(struct choice *choice, struct processes *traced);
