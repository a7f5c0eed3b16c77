/*
 * Gives each block of a graph its class, and a shortest path from a root.
 *
 * Paths without interior pointers come first. Among those, globals come before the other kinds of
 * root, so that an iterator on some stack does not pass for the owner of a container's elements.
 * Dominators are not used, since one stale pointer breaks them.
 */
#pragma once

#include "recorder/sources/scan/graph.h"

/* A block's parent is another block, or the number of a root with this bit. */
#define PARENT_IS_ROOT (UINT32_C(1) << 31)

struct forest {
	uint8_t *classes; /* enum block_class */
	uint32_t *parents;
	uint32_t *order; /* of all blocks, each after its parent. The lost ones come last */
	size_t held_count;
};

MUST_CHECK struct error *forest_init(struct forest *forest, const struct graph *graph);
void forest_deinit(struct forest *forest);
