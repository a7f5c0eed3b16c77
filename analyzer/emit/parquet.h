/*
 * Writes one table as a Parquet file, in memory for one row group.
 *
 * It uses only types that every engine reads: no unsigned numbers, and no nanosecond timestamps.
 * Numbers stop at INT64_MAX, while an address keeps its bits. Control codes and invalid UTF-8 in
 * text become \xNN.
 *
 * The first columns are *stamps*: texts that are the same in every row, and that need be known only
 * when the file is finished.
 */
#pragma once

#include "analyzer/emit/cell.h"
#include "common/error.h"

enum { PARQUET_STAMP_LENGTH = 16 };

struct parquet_schema {
	const char *const *stamp_names;
	size_t stamp_count;
	const struct table_column *columns;
	size_t column_count;
};

struct parquet;

/*
 * The file must be empty and seekable. It stays the caller's, who checks it for failed writes. The
 * schema's names must outlive the writer.
 */
MUST_CHECK struct error *parquet_create(FILE *file, struct parquet_schema schema,
					struct parquet **parquet);
void parquet_destroy(struct parquet *parquet);

/* Takes a cell for each column but the stamps. */
MUST_CHECK struct error *parquet_add_row(struct parquet *parquet, const struct cell *cells);

MUST_CHECK struct error *parquet_finish(struct parquet *parquet, const char *const *stamps);
