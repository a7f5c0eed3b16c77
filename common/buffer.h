/*
 * A growing run of bytes, the cursor's counterpart for writing. A zeroed buffer is empty.
 *
 * When memory runs out, `failed` is set and stays set: write freely, then call buffer_check.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

enum { VARINT_MAX_SIZE = 10 };

struct buffer {
	uint8_t *bytes;
	size_t size;
	size_t capacity;
	bool failed;
};

void buffer_deinit(struct buffer *buffer);
MUST_CHECK struct error *buffer_check(const struct buffer *buffer);
bool buffer_grow(struct buffer *buffer, size_t extra);

/* Makes room for `extra` more bytes. */
static inline bool buffer_reserve(struct buffer *buffer, size_t extra)
{
	return buffer->capacity - buffer->size >= extra || buffer_grow(buffer, extra);
}

void buffer_put(struct buffer *buffer, const void *bytes, size_t size);

/* Appends a little-endian integer of 1 to 8 bytes. */
void buffer_put_unsigned(struct buffer *buffer, uint64_t value, size_t size);

/* Appends text. A NUL follows it and is not counted in the size. */
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);

static inline void buffer_put_byte(struct buffer *buffer, uint8_t byte)
{
	if (buffer_reserve(buffer, 1))
		buffer->bytes[buffer->size++] = byte;
}

/* Appends an unsigned LEB128 number. */
static inline void buffer_put_varint(struct buffer *buffer, uint64_t value)
{
	if (!buffer_reserve(buffer, VARINT_MAX_SIZE))
		return;
	uint8_t *at = buffer->bytes + buffer->size;
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)value | 0x80;
	*at++ = (uint8_t)value;
	buffer->size = at - buffer->bytes;
}
