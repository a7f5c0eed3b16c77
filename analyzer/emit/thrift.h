/* Writes Thrift's compact protocol, as far as Parquet's headers and footer need it. */
#pragma once

#include <string.h>

#include "format/columns.h"

enum thrift_type {
	THRIFT_TRUE = 1,
	THRIFT_I32 = 5, /* also an enum */
	THRIFT_I64 = 6,
	THRIFT_STRING = 8,
	THRIFT_LIST = 9,
	THRIFT_STRUCT = 12,
};

/* This takes the place of a field's id for the outermost struct, and for an item of a list. */
enum { THRIFT_ITEM = 0 };

/* A struct's fields must come by rising id, at most 15 apart. Set `bytes` and zero the rest. */
struct thrift {
	struct buffer *bytes;
	unsigned depth;
	uint8_t latest_field[8]; /* by depth */
};

static inline void put_zigzag(struct buffer *bytes, int64_t value)
{
	buffer_put_varint(bytes, zigzag(value));
}

static inline void thrift_field(struct thrift *thrift, unsigned field, enum thrift_type type)
{
	if (field == THRIFT_ITEM)
		return;
	buffer_put_byte(thrift->bytes, (field - thrift->latest_field[thrift->depth]) << 4 | type);
	thrift->latest_field[thrift->depth] = field;
}

static inline void thrift_i32(struct thrift *thrift, unsigned field, int32_t value)
{
	thrift_field(thrift, field, THRIFT_I32);
	put_zigzag(thrift->bytes, value);
}

static inline void thrift_i64(struct thrift *thrift, unsigned field, uint64_t value)
{
	thrift_field(thrift, field, THRIFT_I64);
	put_zigzag(thrift->bytes, (int64_t)value);
}

static inline void thrift_string(struct thrift *thrift, unsigned field, const char *text)
{
	thrift_field(thrift, field, THRIFT_STRING);
	buffer_put_varint(thrift->bytes, strlen(text));
	buffer_put(thrift->bytes, text, strlen(text));
}

/* The items follow, and nothing ends the list. */
static inline void thrift_list(struct thrift *thrift, unsigned field, enum thrift_type type,
			       size_t count)
{
	enum { COUNT_FOLLOWS = 15 };

	thrift_field(thrift, field, THRIFT_LIST);
	buffer_put_byte(thrift->bytes, MIN(count, (size_t)COUNT_FOLLOWS) << 4 | type);
	if (count >= COUNT_FOLLOWS)
		buffer_put_varint(thrift->bytes, count);
}

/* A union is a struct with one field. */
static inline void thrift_begin(struct thrift *thrift, unsigned field)
{
	thrift_field(thrift, field, THRIFT_STRUCT);
	thrift->latest_field[++thrift->depth] = 0;
}

static inline void thrift_end(struct thrift *thrift)
{
	buffer_put_byte(thrift->bytes, 0);
	thrift->depth--;
}
