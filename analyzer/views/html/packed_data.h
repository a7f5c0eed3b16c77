/*
 * Writes what web/page_data.js reads: named parts in one zlib stream, in base64. A part is its
 * name, a NUL, its size in four bytes, and its bytes. A *column* is a part of zigzag LEB128
 * numbers.
 */
#pragma once

#include <stdio.h>
#include <zlib.h>

#include "common/buffer.h"
#include "format/columns.h"

enum { BASE64_GROUP = 3, PACKED_GROUPS = 4096 };

struct packed_data {
	struct buffer column; /* for PACK_COLUMN */

	/* The rest is private. */
	FILE *file;
	z_stream stream;
	uint8_t deflated[BASE64_GROUP * PACKED_GROUPS];
};

/* `data` must be zeroed, and must not move afterwards. */
MUST_CHECK struct error *packed_data_begin(struct packed_data *data, FILE *file);
void packed_data_end(struct packed_data *data);
void packed_data_deinit(struct packed_data *data);

/* It leaves the buffer empty, for the next part. */
MUST_CHECK struct error *packed_data_add(struct packed_data *data, const char *name,
					 struct buffer *part);

/* The number may be a difference, modulo 2^64. */
static inline void pack_number(struct buffer *column, uint64_t number)
{
	buffer_put_varint(column, zigzag(number));
}

/* Adds the column that has `number` for each `id` below `count`. */
#define PACK_COLUMN(data, name, id, count, number)                                                 \
	({                                                                                         \
		for (uint64_t(id) = 0; (id) < (count); (id)++)                                     \
			pack_number(&(data)->column, number);                                      \
		packed_data_add(data, name, &(data)->column);                                      \
	})
