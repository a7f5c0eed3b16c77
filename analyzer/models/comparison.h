/* One cost in two traces, matched by function names so that different builds compare. */
#pragma once

#include "analyzer/models/finding_changes.h"
#include "analyzer/models/name_tree.h"

struct change {
	uint64_t values[SIDES];
	double of_length; /* what the difference in length alone adds to the value before */
	double variances[SIDES];
	bool uncertain;
};

struct function_change {
	const char *name;
	struct change self;
	struct change total;
};

struct stack_change {
	uint32_t node;
	struct change change;
};

struct changed_finding {
	const struct finding_change *sides;
	struct change change;
};

struct comparison {
	struct profile *profiles[SIDES];
	struct name_tree tree;
	path_costs costs[SIDES]; /* both as long as the tree */
	double scale; /* as scale_of_before gives it */
	struct change total;
	/* In each list the largest change comes first, and of findings, new growth before that. */
	VECTOR(struct stack_change) stacks; /* the nodes with a cost on either side */
	VECTOR(struct function_change) functions;
	VECTOR(struct changed_finding) findings; /* for a cost of leaks */
	struct finding_changes finding_changes;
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

/* The value after, had nothing changed but the length. */
static inline uint64_t change_expected(const struct change *change)
{
	return change->of_length
		       ? round_unsigned((double)change->values[BEFORE] + change->of_length)
		       : change->values[BEFORE];
}

uint64_t comparison_margin(const struct comparison *comparison, const struct change *change);

/* By node: whether its change with its callees is within the noise. The caller frees *is_noise. */
MUST_CHECK struct error *comparison_find_noise(const struct comparison *comparison,
					       bool **is_noise);

/* Whether the chance of sampling could have made the change. */
bool change_is_noise(const struct comparison *comparison, const struct change *change);
