/*
 * The blocks that a scan judges: those that a walk of glibc's heap finds, with the recorded ones
 * laid over them, and the recorded ones of other allocators.
 */
#pragma once

#include "recorder/sources/scan/glibc/heap.h"
#include "recorder/sources/scan/subject.h"

/* A block's *origin* is its stack plus one, or 0 if it was not recorded, and these flags. */
#define ORIGIN_IS_FOREIGN (UINT32_C(1) << 31)
#define ORIGIN_IS_BY_NEW (UINT32_C(1) << 30)

struct scanned_blocks {
	span_list spans; /* by address, and without overlaps */
	VECTOR(uint32_t) origins;
	VECTOR(uint16_t) slack; /* of glibc's chunks; empty unless the program may use it */
	word_list unjudged; /* where the recorded blocks start that are not among these */
	size_t foreign_count; /* of those that no walk has found */
	span_list allocator_memory; /* the set of what is no root for being an allocator's */

	struct glibc_heap glibc; /* without its blocks */
	bool is_walked; /* and has blocks */
	bool is_partial;
	struct error *walk_failure; /* or NULL */
};

void scanned_blocks_deinit(struct scanned_blocks *blocks);

/* The first step. A walk that fails is no error here. */
MUST_CHECK struct error *scanned_blocks_walk(struct scanned_blocks *blocks,
					     const struct subject *subject);

/* The second, which uses up the subject's recorded blocks. */
MUST_CHECK struct error *scanned_blocks_complete(struct scanned_blocks *blocks,
						 struct subject *subject);

/* How many bytes beyond a block's span the program may have put pointers in. */
uint64_t scanned_blocks_slack(const struct scanned_blocks *blocks, size_t block);

static inline bool origin_is_recorded(uint32_t origin)
{
	return origin != 0;
}

static inline uint32_t origin_stack(uint32_t origin)
{
	return origin ? (origin & ~(ORIGIN_IS_FOREIGN | ORIGIN_IS_BY_NEW)) - 1 : 0;
}
