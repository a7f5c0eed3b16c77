/*
 * The holders of some scans as one tree, folded by title.
 *
 * A holder's *title* is the C++ type of its own blocks and the function that allocated them, or
 * for want of both, their size. Siblings with one title merge, a title that is on the path already
 * folds into that ancestor, and sibling leaves that differ only in size merge, unless one size
 * stands out among them.
 */
#pragma once

#include "analyzer/models/own_frames.h"

/* Whatever lies deeper is folded into its ancestor. */
enum { HOLDER_MAX_DEPTH = 64 };

/* Its names are strings of the catalog, or 0. */
struct holder_title {
	uint32_t root;
	uint32_t program; /* of a root: the executable's path */
	uint32_t type;
	uint32_t function;
	uint64_t size; /* only without any of those; rounded if the blocks' sizes differ */
};

/* Holder 0 stands above the roots, and also for "none". A parent's id is below its children's. */
struct holder {
	struct holder_title title;
	uint32_t parent;
	/* Not part of the holder's identity: */
	uint32_t root;
	uint32_t depth; /* 1 for a root */
	uint32_t first_child; /* the largest */
	uint32_t next_sibling;
	uint32_t call; /* a call of the title's function */
	uint32_t image; /* of a root: one of the processes that have it */
	bool is_lost;
	bool has_mixed_sizes; /* so the next two are only means */
	uint64_t least_size;
	uint64_t most_size;
	struct block_sum total; /* all that it leads to */
	struct block_sum own;
	struct block_sum unrecorded; /* of its own; the title's function is their likely origin */
	uint32_t first_sharer; /* an index in the tree's sharers, like the next */
	uint32_t end_sharer;
};

/* A holder off another's path that points to that one's own blocks. */
struct sharer {
	uint32_t held;
	uint32_t holder;
	/* Not part of the sharer's identity: */
	uint64_t pointers;
};

/* Where some of a site's recorded blocks are. */
struct placement {
	uint32_t image;
	uint32_t stack;
	uint32_t holder;
	bool is_below; /* they belong to holders that the scan has left out */
	struct block_sum sum;
};

/* A holder of one process, before any folding. Branch 0 stands above the roots. */
struct branch {
	struct holder_title title;
	uint32_t image;
	uint32_t parent; /* a branch with a lower id */
	uint64_t size; /* of its own blocks, or their mean */
	/* Not part of the branch's identity: */
	uint32_t holder;
	uint64_t bytes; /* without those of its children */
};

/* A zeroed one can be released, but has not even holder 0. */
struct holder_tree {
	struct intern_table holders;
	struct intern_table branches;
	VECTOR(struct sharer) sharers; /* by `held`, and then those with the most pointers first */
	VECTOR(struct placement) placements;
};

/* Call this, and resolve the symbols, before the own frames are set up. */
MUST_CHECK struct error *holder_tree_request(struct symbols *symbols, const struct scan *scan);

/* Of the images in `only_lost`, which may be NULL, the tree has only the lost root. */
MUST_CHECK struct error *holder_tree_init(struct holder_tree *tree, const struct playback *playback,
					  const scan_list *scans, const struct map *only_lost,
					  const struct own_frames *own);
void holder_tree_deinit(struct holder_tree *tree);

static inline struct holder *holder_at(const struct holder_tree *tree, uint32_t id)
{
	return (struct holder *)tree->holders.rows + id;
}

static inline bool holder_is_unnamed(const struct holder *holder)
{
	return !holder->title.root && !holder->title.type && !holder->title.function;
}

/* Declares `child`, which is each child's id in turn. */
#define HOLDER_FOR_EACH_CHILD(child, tree, id)                                                     \
	for (uint32_t(child) = holder_at(tree, id)->first_child; (child);                          \
	     (child) = holder_at(tree, child)->next_sibling)

/* The holders from a root down to one of them. */
struct holder_path {
	uint32_t ids[HOLDER_MAX_DEPTH];
	uint32_t length;
};

struct holder_path holder_path_to(const struct holder_tree *tree, uint32_t id);

/* Counts another holder's own blocks as this one's. */
void holder_add_own(struct holder *holder, const struct holder *other);
