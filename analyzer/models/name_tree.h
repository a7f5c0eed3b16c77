/*
 * A profile's stacks as paths of names, which is what folded text, flame graphs and comparisons
 * work on: lines, addresses and pids no longer keep stacks apart. Several profiles can share a
 * tree, even those of different traces, and then have the same node for the same path.
 */
#pragma once

#include "analyzer/models/profile.h"
#include "analyzer/symbols/copies.h"

enum name_kind {
	NAME_FUNCTION,
	NAME_KERNEL_FUNCTION,
	NAME_COMMAND, /* first in a CPU stack */
	NAME_MARK, /* EMPTY_STACK_NAME or CUT_STACK_NAME */
};

/* Node 0 is the root, which has no name. A parent's id is below its children's. */
struct name_node {
	uint32_t parent;
	uint32_t name; /* in the tree's names */
	uint32_t kind;
};

struct name_tree {
	struct string_table names;
	struct intern_table nodes;
	/*
	 * Set it to leave out what differs between builds: command names, suffixes like .isra.0,
	 * and inlined frames, which only a build whose debug files are at hand has.
	 */
	bool across_builds;
};

/* What one profile charged to the path that ends at a node. */
struct path_cost {
	uint64_t value;
	uint64_t count;
	uint64_t growing; /* the part of the value that is in growing findings */
	double variance;
	uint32_t waiter; /* of blocked time: the node above this one whose own cost it is */
	bool uncertain;
};

/* By node. Nodes that were added later are past its end. */
typedef VECTOR(struct path_cost) path_costs;

MUST_CHECK struct error *name_tree_init(struct name_tree *tree);
void name_tree_deinit(struct name_tree *tree);

MUST_CHECK struct error *name_tree_add(struct name_tree *tree, const struct profile *profile,
				       path_costs *costs);

static inline const struct name_node *name_tree_node(const struct name_tree *tree, uint32_t id)
{
	return (const struct name_node *)tree->nodes.rows + id;
}

static inline const char *name_tree_name(const struct name_tree *tree, uint32_t id)
{
	return tree->names.strings.items[name_tree_node(tree, id)->name];
}

/* Replaces `path` with the nodes from the outermost down to `node`, without the root. */
MUST_CHECK struct error *name_tree_path(const struct name_tree *tree, uint32_t node, id_list *path);
