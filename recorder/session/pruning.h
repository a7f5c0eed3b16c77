/*
 * Drops the catalog's rows for threads and processes that are long gone, so that memory stays flat
 * under a target that keeps starting them.
 *
 * It takes two steps: the threads that nothing can name any more are listed, and they go once the
 * events that were on their way have been written. Their ids are then given to others.
 */
#pragma once

#include "recorder/pipeline/output.h"
#include "recorder/targets/processes.h"

/* Start with a zeroed one. */
struct pruning {
	uint64_t listed_at; /* 0 unless threads are listed */
	size_t threads_kept; /* by the last pruning */
};

/* Every event up to `written_until`, on the recorder's clock, has reached the output. */
MUST_CHECK struct error *pruning_update(struct pruning *pruning, struct processes *processes,
					struct output *output, uint64_t written_until);
