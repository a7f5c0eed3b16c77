#include "analyzer/symbols/locate/compression.h"

#include <inttypes.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

/* The values of ch_type. Older versions of elf.h lack the second. */
enum { METHOD_ZLIB = 1, METHOD_ZSTD = 2 };

static struct error *expand(uint32_t method, struct cursor stored, uint64_t size,
			    struct buffer *contents)
{
	if (method != METHOD_ZLIB && method != METHOD_ZSTD)
		return error_create("it is compressed by the unknown method %" PRIu32, method);
	contents->bytes = size < PTRDIFF_MAX ? malloc(size + 1) : NULL;
	if (!contents->bytes)
		return error_create("it claims %" PRIu64 " bytes", size);
	contents->size = contents->capacity = size;

	uLongf actual = size;
	if (method == METHOD_ZSTD)
		actual = ZSTD_decompress(contents->bytes, size, stored.at, cursor_left(&stored));
	else if (uncompress(contents->bytes, &actual, stored.at, cursor_left(&stored)) != Z_OK)
		actual = size + 1;
	return actual == size ? NULL : error_create("it does not decompress");
}

struct error *decompress_section(struct cursor stored, struct buffer *contents)
{
	uint32_t method = cursor_unsigned(&stored, 4);
	cursor_slice(&stored, 4);
	uint64_t size = cursor_unsigned(&stored, 8);
	cursor_slice(&stored, 8);
	return expand(method, stored, size, contents);
}

struct error *decompress_gnu_section(struct cursor stored, struct buffer *contents)
{
	cursor_slice(&stored, strlen("ZLIB"));
	uint64_t size = __builtin_bswap64(cursor_unsigned(&stored, 8));
	return expand(METHOD_ZLIB, stored, size, contents);
}

struct error *decompress_xz(struct cursor stored, struct buffer *contents)
{
	enum { STEP = 64 << 10 };

	lzma_stream stream CLEANUP(lzma_end) = LZMA_STREAM_INIT;
	lzma_ret status = lzma_stream_decoder(&stream, UINT64_MAX, 0);
	stream.next_in = stored.at;
	stream.avail_in = cursor_left(&stored);
	while (status == LZMA_OK && buffer_reserve(contents, STEP)) {
		stream.next_out = contents->bytes + contents->size;
		stream.avail_out = STEP;
		status = lzma_code(&stream, LZMA_FINISH);
		contents->size = stream.total_out;
	}
	return status == LZMA_STREAM_END ? NULL : error_create("it does not decompress");
}
