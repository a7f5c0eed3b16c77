/* Live blocks that can be freed in part: mappings and runs of pages. A zeroed table is empty. */
#pragma once

#include "format/live/block_table.h"

struct range {
	struct block block; /* the part that is still live */
	uint64_t whole_size; /* the size with which it was added */
};

struct range_table {
	void *root;
	size_t count;
};

/* Leaves the table empty and usable. */
void range_table_deinit(struct range_table *table);

/* The lowest range that overlaps the span, or NULL. The caller may change its tag. */
struct range *range_table_find(const struct range_table *table, uint64_t address, uint64_t size);

/* Leaves only the first `head` and the last `tail` bytes of one of the table's ranges. */
MUST_CHECK struct error *range_table_cut(struct range_table *table, struct range *range,
					 uint64_t head, uint64_t tail);

/* The block must not be empty, wrap around, or overlap anything: cut its span first. */
MUST_CHECK struct error *range_table_add(struct range_table *table, const struct block *block);

/* Visits the ranges by address, until the first error. */
MUST_CHECK struct error *range_table_visit(const struct range_table *table,
					   struct error *(*visit)(void *, const struct range *),
					   void *context);
