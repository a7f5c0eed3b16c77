/*
 * Frees of blocks that the trace never saw, as after an attach, and the blocks that took their
 * place. Without this, a full cache that turns over would look like a leak. A zeroed set is empty.
 *
 * A replacement as a rule gets the freed address. Where few do, as when it comes from another
 * thread's arena, it is taken to be the thread's allocation just after or before the free.
 */
#pragma once

#include "common/map.h"
#include "common/vector.h"
#include "format/live/block_table.h"

struct unknown_frees {
	struct map times; /* by address */
	VECTOR(struct unknown_free {
		uint64_t address;
		uint64_t time;
		uint64_t before; /* the addresses of the thread's allocations around it, or 0 */
		uint64_t after;
	}) list;
	double frees_per_replacement; /* unknown_frees_settle sets this */
};

void unknown_frees_deinit(struct unknown_frees *frees);
MUST_CHECK struct error *unknown_frees_add(struct unknown_frees *frees, struct unknown_free free);

/* Matches the frees since `from` with the blocks that are live at the end. */
MUST_CHECK struct error *unknown_frees_settle(struct unknown_frees *frees,
					      const struct block_table *blocks, uint64_t from,
					      uint64_t longest_wait);

static inline bool unknown_frees_replaced_by(const struct unknown_frees *frees,
					     const struct block *block, uint64_t longest_wait)
{
	const struct map_entry *freed =
		frees->times.count ? map_find(&frees->times, block->address) : NULL;
	return freed && block->time - freed->value < longest_wait;
}
