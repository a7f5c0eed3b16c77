/*
 * Folds a forest into a small tree of *holders*. Blocks with one label below one holder form the
 * next. A label that is on the path already joins that holder, which collapses lists and trees.
 */
#pragma once

#include "recorder/sources/scan/blocks.h"
#include "recorder/sources/scan/forest.h"

struct tally {
	uint64_t bytes;
	uint64_t blocks;
};

static inline void tally_add(struct tally *sum, struct tally part)
{
	sum->bytes += part.bytes;
	sum->blocks += part.blocks;
}

static inline struct tally tally_of(struct span block)
{
	return (struct tally){ block.end - block.start, 1 };
}

/* The first holders are the graph's roots, by their numbers. A parent comes before its children. */
struct holder {
	uint32_t parent; /* a root's is itself */
	uint32_t label;
	uint32_t depth;
	/* Itself if it is large enough to keep; else the nearest above it that is, or its root. */
	uint32_t kept_as;
	bool is_kept;
	struct tally own;
	struct tally whole;
	uint64_t size; /* of each of its own blocks, or 0 if they differ */
};

/* Recorded blocks of one stack that a holder has, or that those left out below it have. */
struct holder_site {
	uint32_t holder;
	uint32_t stack;
	uint32_t is_below;
	struct tally tally;
};

/* Pointers to a holder's own blocks from another that is neither above nor below it. */
struct holder_sharer {
	uint32_t holder;
	uint32_t other;
	uint64_t pointers;
};

struct holders {
	VECTOR(struct holder) list;
	/* Both of these come by holder. */
	VECTOR(struct holder_site) sites;
	VECTOR(struct holder_sharer) sharers;
};

/* It takes the forest's order from `first` on, and leaves each block's holder in its `parents`. */
MUST_CHECK struct error *holders_fold(struct holders *holders, const struct scanned_blocks *blocks,
				      const uint32_t *labels, const struct graph *graph,
				      struct forest *forest, size_t first);
void holders_deinit(struct holders *holders);
