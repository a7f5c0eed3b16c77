/* The formats of `reel export`. A new one is a file in this folder and a row here. */
#pragma once

#include "analyzer/commands/options.h"

/* Each row is a `const struct export_format NAME_format`. */
#define EXPORT_FORMATS(ROW) ROW(pprof) ROW(speedscope) ROW(perfetto) ROW(csv)

struct export_format {
	uint64_t options; /* beyond the window and the symbols */
	struct error *(*run)(const struct options *options);
};

#define DECLARE_FORMAT(name) extern const struct export_format name##_format;
EXPORT_FORMATS(DECLARE_FORMAT)

/* The values of --format and --table. Each list ends with NULL. */
extern const char *const export_format_names[];
extern const char *const csv_table_names[];
