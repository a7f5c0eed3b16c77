/* A CU's line table: its line program, and the paths of its files. A zeroed one is empty. */
#pragma once

#include "analyzer/symbols/dwarf/line_program.h"
#include "common/map.h"

struct line_table {
	struct line_program program;
	const struct dwarf_handle *handle;
	Dwarf_Line_Context context; /* libdwarf's, used only for the names of files */
	const char *comp_dir; /* DW_AT_comp_dir, or NULL */
	struct map paths; /* by file index; filled on demand */
};

MUST_CHECK struct error *line_table_init(struct line_table *table, const struct dwarf_unit *unit);
void line_table_deinit(struct line_table *table);

/* Gives a file's path, which lives as long as the table, or NULL if the index means no file. */
MUST_CHECK struct error *line_table_path(struct line_table *table, uint64_t index,
					 const char **path);
