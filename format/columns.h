/*
 * Columns: the parts of a chunk's payload.
 *
 * Each is a tag, a length and that many bytes. The tag is twice the column's number, plus one if a
 * reader must understand it. An absent column is an empty one.
 */
#pragma once

#include "common/buffer.h"
#include "common/cursor.h"

/* Appends a column, unless it is empty. */
void column_put(struct buffer *payload, unsigned number, const void *bytes, size_t size);

/* Appends the buffer as a column, and empties it. */
void column_move(struct buffer *payload, unsigned number, struct buffer *column);

/* Steps over the next column, and gives its tag and bytes. */
struct cursor column_next(struct cursor *payload, uint64_t *tag);

/*
 * Sets columns[0] to columns[count - 1] and skips the others. This version knows no must-understand
 * column, so one of those gives the error number ENOTSUP.
 */
MUST_CHECK struct error *columns_split(struct cursor payload, struct cursor *columns, size_t count);

/* Maps the differences 0, -1, 1, -2... to 0, 1, 2, 3..., and back. Arithmetic wraps. */
static inline uint64_t zigzag(uint64_t difference)
{
	return (difference << 1) ^ -(difference >> 63);
}

static inline uint64_t unzigzag(uint64_t code)
{
	return (code >> 1) ^ -(code & 1);
}
