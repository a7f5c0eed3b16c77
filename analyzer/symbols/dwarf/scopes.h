/* Finds the functions, and the calls inlined into them, that hold the queried addresses of a CU. */
#pragma once

#include "analyzer/symbols/dwarf/query.h"

struct scope {
	const char *function; /* its linkage name if it has one; NULL if it is unknown */
	uint32_t parent; /* the scope that it was inlined into, counted from 1, or 0 */
	uint64_t call_file; /* with `call_line`: where the parent calls it */
	uint64_t call_line;
};

typedef VECTOR(struct scope) scope_vector;

/* Sets each query's `scope`, in one pass over the CU's DIEs. */
MUST_CHECK struct error *dwarf_find_scopes(struct dwarf_unit *unit, const struct query_set *queries,
					   scope_vector *scopes);
