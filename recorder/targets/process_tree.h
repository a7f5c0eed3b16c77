/* The processes that /proc lists at one moment, and who descends from whom. */
#pragma once

#include "common/map.h"
#include "recorder/system/procfs.h"

struct process_tree {
	tid_vector pids; /* without the recorder */
	struct map parents; /* by pid */
	struct map ancestors; /* of the recorder, as a set of pids */
};

/* Each fills a zeroed tree. */
MUST_CHECK struct error *process_tree_read(struct process_tree *tree);
MUST_CHECK struct error *process_tree_read_some(struct process_tree *tree, const tid_vector *pids);
void process_tree_deinit(struct process_tree *tree);

/* Whether the process is in the set or descends from one that is, other than by the recorder. */
bool process_tree_is_under(const struct process_tree *tree, uint32_t pid, const struct map *roots);
