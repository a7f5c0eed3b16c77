/* The things that a stack can be charged with: the values of --of. */
#pragma once

enum cost {
	COST_CPU,
	COST_LEAKED,
	COST_PEAK,
	COST_ALLOCATED,
	COST_ALLOCATIONS,
	COST_TEMPORARY,
	COST_COUNT,
};

/* As on the command line. Each list ends with NULL. */
extern const char *const cost_names[];
extern const char *const space_names[];
