/*
 * Split DWARF. The linked file keeps a skeleton of each CU, with its line table. The DIEs of the
 * functions are in a .dwo file for each CU, or in one .dwp file for all. A DWO id ties the two
 * halves together.
 */
#pragma once

#include "analyzer/symbols/dwarf/file.h"
#include "analyzer/symbols/locate/search.h"

struct dwp_file {
	struct debug_file *source;
	struct dwarf_file dwarf;
	struct cursor index; /* .debug_cu_index */
};

/* The caller sets `search` and `files`, and zeroes the rest. */
struct split_finder {
	const struct search *search;
	const struct module_files *files;
	bool dwps_sought;
	VECTOR(struct dwp_file) dwps;
};

void split_finder_deinit(struct split_finder *finder);

struct split_unit {
	struct dwarf_unit *unit; /* open; NULL if the linked file's CU is not a skeleton */
	struct dwarf_file dwarf;
	struct debug_file *source; /* the .dwo file; NULL if the CU is in a .dwp file */
};

void split_unit_deinit(struct split_unit *split);

/* Fills a zeroed `split` with the split CU of `skeleton`. Fails if that cannot be found. */
MUST_CHECK struct error *split_finder_open(struct split_finder *finder,
					   const struct dwarf_unit *skeleton,
					   struct split_unit *split);
