/* The things that a stack can be charged with. A new one is a row in cost.c. */
#pragma once

#include "format/event.h"

/* In the order in which reports show them. COST_COUNT also stands for "none in particular". */
enum cost {
	COST_CPU,
	COST_OFF_CPU,
	COST_WALL,
	COST_LEAKED,
	COST_PEAK,
	COST_ALLOCATED,
	COST_ALLOCATIONS,
	COST_TEMPORARY,
	COST_GROWING,
	COST_LOST,
	COST_COUNT,
};

enum unit { UNIT_BYTES, UNIT_NANOSECONDS, UNIT_COUNT };

/* A cost of memory comes from the heap model, and any other from a model of weighted stacks. */
extern const struct cost_row {
	const char *name; /* on the command line and in JSON */
	const char *title;
	const char *pprof_count; /* pprof's sample types; the second is NULL for a mere count */
	const char *pprof_value;
	unsigned sources; /* whose events it adds up, unless the cost is of memory */
	bool is_memory;
	/* Of memory: */
	bool cumulative; /* it depends on what happened before the window */
	enum unit unit;
	unsigned heap_features;
	unsigned sum; /* enum site_sum */
} cost_rows[COST_COUNT];

/* Whether it is a part of what was never freed, to which suppressions and findings apply. */
static inline bool cost_is_of_leaks(enum cost cost)
{
	return cost == COST_LEAKED || cost == COST_GROWING || cost == COST_LOST;
}

static inline bool cost_has_waits(enum cost cost)
{
	return cost_rows[cost].sources & SOURCE_OFF_CPU;
}

/* NULL past the last. */
const char *cost_name(unsigned cost);
