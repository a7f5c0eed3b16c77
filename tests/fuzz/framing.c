#include "tests/fuzz/framing.h"

#include <sys/mman.h>

#include "format/chunk.h"
#include "tests/fuzz/fuzzer.h"

/* A zstd frame of raw blocks, since compressing would take most of the fuzzer's time. */
static void put_frame(struct buffer *frame, struct cursor payload)
{
	enum { BLOCK_SIZE = 1 << 17, SIZE_IN_FOUR_BYTES = 0xa0 };

	buffer_put(frame, "\x28\xb5\x2f\xfd", 4);
	buffer_put_byte(frame, SIZE_IN_FOUR_BYTES);
	buffer_put_unsigned(frame, cursor_left(&payload), 4);
	do {
		struct cursor block =
			cursor_slice(&payload, MIN(cursor_left(&payload), BLOCK_SIZE));
		buffer_put_unsigned(frame, cursor_left(&block) << 3 | !cursor_left(&payload), 3);
		buffer_put(frame, block.at, cursor_left(&block));
	} while (cursor_left(&payload));
}

static struct cursor take_sized(struct cursor *records)
{
	uint64_t size = cursor_varint(records);
	return cursor_slice(records, MIN(size, cursor_left(records)));
}

int frame_trace(struct cursor records)
{
	struct buffer file CLEANUP(buffer_deinit) = { 0 };
	struct buffer frame CLEANUP(buffer_deinit) = { 0 };
	struct chunk_header header = { 0 };
	while (cursor_left(&records)) {
		header.kind = cursor_byte(&records);
		header.flags = cursor_byte(&records);
		header.sequence += (int8_t)cursor_byte(&records);
		header.from_time = header.to_time;
		header.to_time += cursor_varint(&records);
		struct cursor payload = take_sized(&records);
		if (!header.kind) {
			buffer_put(&file, payload.at, cursor_left(&payload));
			continue;
		}
		frame.size = 0;
		put_frame(&frame, payload);
		if (header.flags & CHUNK_HAS_OUTLINE) {
			struct cursor outline = take_sized(&records);
			buffer_put(&frame, outline.at, cursor_left(&outline));
		}
		header.raw_size = cursor_left(&payload);
		header.stored_size = frame.size;
		header.stored_checksum = chunk_checksum(frame.bytes, frame.size);
		chunk_header_encode(&header, &file);
		buffer_put(&file, frame.bytes, frame.size);
		header.sequence += header.kind != CHUNK_END;
	}

	int descriptor = memfd_create("trace", MFD_CLOEXEC);
	REQUIRE(!file.size || pwrite(descriptor, file.bytes, file.size, 0) == (ssize_t)file.size);
	return descriptor;
}
