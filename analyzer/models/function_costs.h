/* A profile by function rather than by stack. */
#pragma once

#include "analyzer/models/profile.h"

struct function_cost {
	const struct function *function; /* NULL for stacks without a frame */
	uint64_t self; /* as the innermost frame, or as the waiter of blocked time */
	uint64_t total; /* as any frame, once a stack */
	uint64_t self_count;
	uint64_t total_count;
	double self_variance;
	bool uncertain;
	struct wait_figures waits; /* those in `self` */
	const struct function *waits_in; /* what its largest stack waited in, or NULL */
	bool waits_elsewhere; /* other stacks waited in something else */
};

typedef VECTOR(struct function_cost) function_costs;

/* Largest self cost first. The rows are valid until more stacks are resolved. */
MUST_CHECK struct error *function_costs_gather(const struct profile *profile,
					       function_costs *costs);

static inline const char *function_cost_name(const struct function_cost *cost)
{
	return cost->function ? cost->function->name : EMPTY_STACK_NAME;
}
