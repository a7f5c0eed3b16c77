/* The values that one of Parquet's leaf columns has in a row group, and their encoding as a page.
 */
#pragma once

#include "analyzer/emit/cell.h"
#include "common/buffer.h"

/* These numbers are Parquet's. */
enum parquet_encoding {
	ENCODING_PLAIN = 0,
	ENCODING_RLE = 3,
	ENCODING_DELTA_BINARY_PACKED = 5,
	ENCODING_RLE_DICTIONARY = 8,
};

struct packed_bits {
	struct buffer bytes;
	size_t count;
};

/* A map has two leaves, and any other column one. Set the first three members and zero the rest. */
struct parquet_leaf {
	const char *column;
	const char *part; /* "key" or "value" in a map, else NULL */
	enum cell_type type;

	/* No level is above 1, since a map and its keys and values are all required. */
	struct packed_bits repetitions;
	struct packed_bits definitions; /* one for each value or null */
	struct packed_bits values; /* only flags are counted */
};

void parquet_leaf_deinit(struct parquet_leaf *leaf);

/* `repeats` marks a map's pairs after the first. Returns about how many bytes the cell takes. */
size_t parquet_leaf_add(struct parquet_leaf *leaf, const struct cell *cell, bool repeats);

enum parquet_encoding parquet_leaf_encoding(const struct parquet_leaf *leaf);

/* Appends the body of a data page of version 1, and empties the leaf. */
void parquet_leaf_move_to_page(struct parquet_leaf *leaf, struct buffer *page);
