/* A profile by function rather than by stack. */
#pragma once

#include "analyzer/models/profile.h"

/* A part of a function's `self`. */
struct named_time {
	const char *name;
	uint64_t time;
};

enum { WAIT_NAMES_KEPT = 6 };

struct function_cost {
	const struct function *function; /* NULL for stacks without a frame */
	uint64_t self; /* as the innermost frame, or as the waiter of blocked time */
	uint64_t total; /* as any frame, once a stack */
	uint64_t self_count;
	uint64_t total_count;
	double self_variance;
	bool uncertain;
	struct wait_figures waits; /* those in `self` */
	/* What its largest stacks waited in, unless stopped. The most time comes first. */
	struct named_time waits_in[WAIT_NAMES_KEPT];
};

typedef VECTOR(struct function_cost) function_costs;

/* Largest self cost first. The rows are valid until more stacks are resolved. */
MUST_CHECK struct error *function_costs_gather(const struct profile *profile,
					       function_costs *costs);

typedef VECTOR(struct named_time) named_times;

/* Splits blocked `self` by caller, largest first. One that has nearly all is split in turn. */
MUST_CHECK struct error *waiter_callers_gather(const struct profile *profile,
					       const struct function_cost *cost,
					       named_times *callers);

static inline const char *function_cost_name(const struct function_cost *cost)
{
	return cost->function ? cost->function->name : EMPTY_STACK_NAME;
}
