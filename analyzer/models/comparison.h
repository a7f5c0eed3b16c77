/* One cost in two traces, matched by function names so that different builds compare. */
#pragma once

#include "analyzer/models/name_tree.h"

enum side { BEFORE, AFTER, SIDES };

struct function_change {
	const char *name;
	uint64_t self[SIDES];
	uint64_t total[SIDES];
	bool uncertain;
};

struct comparison {

	struct profile *profiles[SIDES];
	struct name_tree tree;
	path_costs costs[SIDES]; /* both as long as the tree */
	id_list stacks; /* nodes with a cost on either side; the largest change first */
	VECTOR(struct function_change) functions; /* the largest change of self first */
	struct warnings warnings; /* each says which trace it is about */
};

/* Plays both traces. The analyses must outlive the comparison. */
MUST_CHECK struct error *comparison_create(struct analysis *const analyses[SIDES], enum cost cost,
					   struct comparison **comparison);
void comparison_destroy(struct comparison *comparison);
DEFINE_AUTO(struct comparison, comparison_destroy)

static inline uint64_t change_size(uint64_t before, uint64_t after)
{
	return MAX(before, after) - MIN(before, after);
}
