/* Writes the two kinds of protocol buffer field that profiles need. */
#pragma once

#include "common/buffer.h"

enum { WIRE_VARINT = 0, WIRE_BYTES = 2, WIRE_TYPE_BITS = 3 };

/* A zero is left out, as it is every field's default. */
static inline void protobuf_number(struct buffer *message, unsigned field, uint64_t value)
{
	if (!value)
		return;
	buffer_put_varint(message, field << WIRE_TYPE_BITS | WIRE_VARINT);
	buffer_put_varint(message, value);
}

static inline void protobuf_bytes(struct buffer *message, unsigned field, const void *bytes,
				  size_t size)
{
	buffer_put_varint(message, field << WIRE_TYPE_BITS | WIRE_BYTES);
	buffer_put_varint(message, size);
	if (size)
		buffer_put(message, bytes, size);
}

/* Moves a finished message or a packed list into a field, which leaves `inner` empty. */
static inline void protobuf_nest(struct buffer *message, unsigned field, struct buffer *inner)
{
	protobuf_bytes(message, field, inner->bytes, inner->size);
	message->failed |= inner->failed;
	inner->size = 0;
}
