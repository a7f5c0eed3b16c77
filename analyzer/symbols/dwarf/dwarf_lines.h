/* A unit's line table. A zeroed one is empty. */
#pragma once

#include "analyzer/symbols/dwarf/line_program.h"
#include "common/map.h"

struct line_table {
	struct line_program program;
	Dwarf_Line_Context context; /* for the names of its files */
	const char *build_folder; /* where the compiler ran, or NULL */
	struct map paths; /* by index, as they are asked for */
};

MUST_CHECK struct error *line_table_init(struct line_table *table, const struct dwarf_unit *unit);
void line_table_deinit(struct line_table *table);

/* The path of a file, which lives as long as the table. NULL if the index stands for none. */
MUST_CHECK struct error *line_table_path(struct line_table *table, uint64_t index,
					 const char **path);
