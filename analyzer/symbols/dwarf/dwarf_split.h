/*
 * Split DWARF. The linked file keeps a skeleton of each unit, with its lines. The functions are in
 * a .dwo file for each unit, or in one .dwp package for all. An id ties the two halves together.
 */
#pragma once

#include "analyzer/symbols/dwarf/dwarf_file.h"
#include "analyzer/symbols/locate/search.h"

struct split_package {
	struct debug_file *source;
	struct dwarf_file dwarf;
	struct cursor index;
};

/* Fill in the first two members and zero the rest. */
struct split_finder {
	const struct search *search;
	const struct module_files *files;
	bool packages_sought;
	VECTOR(struct split_package) packages;
};

void split_finder_deinit(struct split_finder *finder);

struct split_unit {
	struct dwarf_unit *unit; /* open; NULL if the other unit is no skeleton */
	struct dwarf_file dwarf;
	struct debug_file *source; /* NULL in a package */
};

void split_unit_deinit(struct split_unit *split);

/* Fills a zeroed `split`. Fails if the other half of a skeleton is not to be had. */
MUST_CHECK struct error *split_finder_open(struct split_finder *finder,
					   const struct dwarf_unit *skeleton,
					   struct split_unit *split);
