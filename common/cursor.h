/*
 * The bounds-checked cursor through which all binary data is parsed. It never allocates.
 *
 * A read past the end returns zero and sets `failed`, which stays set, so a parser can read a whole
 * record and check once. Integers are little-endian.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *at;
	const uint8_t *end;
	bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
	return (struct cursor){ bytes, size ? (const uint8_t *)bytes + size : bytes, false };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return cursor->end - cursor->at;
}

static inline void cursor_fail(struct cursor *cursor)
{
	cursor->failed = true;
	cursor->at = cursor->end;
}

/* Steps over `size` bytes and returns a cursor over them. On failure both have failed. */
static inline struct cursor cursor_slice(struct cursor *cursor, uint64_t size)
{
	if (size > cursor_left(cursor) || cursor->failed) {
		cursor_fail(cursor);
		return *cursor;
	}
	struct cursor slice = cursor_over(cursor->at, size);
	cursor->at = slice.end;
	return slice;
}

/* Reads an unsigned integer of 1 to 8 bytes. */
static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size)
{
	struct cursor bytes = cursor_slice(cursor, size);
	uint64_t value = 0;
	for (size_t index = 0; index < cursor_left(&bytes); index++)
		value |= (uint64_t)bytes.at[index] << (8 * index);
	return value;
}

static inline uint8_t cursor_byte(struct cursor *cursor)
{
	if (cursor->at < cursor->end)
		return *cursor->at++;
	cursor->failed = true;
	return 0;
}

/* Reads a LEB128 number of at most ten bytes. Sets *bits to seven times the number of bytes. */
static inline uint64_t cursor_leb128(struct cursor *cursor, unsigned *bits)
{
	uint64_t value = 0;
	for (*bits = 7; *bits <= 70; *bits += 7) {
		uint8_t byte = cursor_byte(cursor);
		value |= (uint64_t)(byte & 0x7f) << (*bits - 7);
		if (byte < 0x80)
			return value;
	}
	cursor_fail(cursor);
	return 0;
}

static inline uint64_t cursor_varint(struct cursor *cursor)
{
	if (cursor->at < cursor->end && *cursor->at < 0x80)
		return *cursor->at++;
	unsigned bits;
	return cursor_leb128(cursor, &bits);
}

/* Reads a signed LEB128 number, as DWARF has them. */
static inline int64_t cursor_signed_varint(struct cursor *cursor)
{
	unsigned bits;
	uint64_t value = cursor_leb128(cursor, &bits);
	if (bits < 64 && value >> (bits - 1))
		value |= UINT64_MAX << bits;
	return (int64_t)value;
}

/* Reads a NUL-terminated string, or returns "" on failure. */
static inline const char *cursor_string(struct cursor *cursor)
{
	const char *string = (const char *)cursor->at;
	const uint8_t *end = cursor_left(cursor) ? memchr(string, 0, cursor_left(cursor)) : NULL;
	if (!end) {
		cursor_fail(cursor);
		return "";
	}
	cursor->at = end + 1;
	return string;
}
