#include "format/chunk_writer.h"

#include "common/hash.h"
#include "format/columns.h"

enum {
	COMPRESSION_LEVEL = 3,
	/* A column this long gets zstd blocks, and so entropy tables, of its own. */
	OWN_BLOCK_MIN_SIZE = 256,
};

struct error *chunk_writer_init(struct chunk_writer *writer)
{
	writer->compressor = ZSTD_createCCtx();
	TRY_MEMORY(writer->compressor);
	ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	return NULL;
}

void chunk_writer_deinit(struct chunk_writer *writer)
{
	ZSTD_freeCCtx(writer->compressor);
}

static struct error *compress_part(ZSTD_CCtx *compressor, ZSTD_inBuffer *input,
				   ZSTD_EndDirective directive, struct buffer *output)
{
	size_t pending;
	do {
		TRY_MEMORY(buffer_reserve(output, ZSTD_CStreamOutSize()));
		ZSTD_outBuffer space = { output->bytes, output->capacity, output->size };
		pending = ZSTD_compressStream2(compressor, &space, input, directive);
		if (ZSTD_isError(pending))
			return error_create("cannot compress: %s", ZSTD_getErrorName(pending));
		output->size = space.pos;
	} while (pending);
	return NULL;
}

static struct error *compress_columns(ZSTD_CCtx *compressor, const struct buffer *payload,
				      struct buffer *output)
{
	ZSTD_CCtx_reset(compressor, ZSTD_reset_session_only);
	ZSTD_CCtx_setPledgedSrcSize(compressor, payload->size);
	ZSTD_inBuffer input = { payload->bytes, 0, 0 };
	struct cursor columns = cursor_over(payload->bytes, payload->size);
	while (cursor_left(&columns)) {
		uint64_t tag;
		column_next(&columns, &tag);
		input.size = payload->size - cursor_left(&columns);
		if (cursor_left(&columns) && input.size - input.pos >= OWN_BLOCK_MIN_SIZE)
			TRY(compress_part(compressor, &input, ZSTD_e_flush, output));
	}
	return compress_part(compressor, &input, ZSTD_e_end, output);
}

/*
 * The padding is noise, so that the bound on expansion holds even if the file is compressed again.
 */
static void pad(const struct chunk_header *header, struct buffer *output)
{
	size_t least = CHUNK_HEADER_SIZE + chunk_least_stored_size(header);
	for (uint64_t place = header->sequence << 32; output->size < least && !output->failed;
	     place++)
		buffer_put_byte(output, hash_integer(hash_integer(place)));
}

struct error *chunk_writer_encode(const struct chunk_writer *writer, struct chunk_header header,
				  const struct buffer *payload, const struct buffer *outline,
				  struct buffer *output)
{
	TRY(buffer_check(payload));
	output->size = 0;
	TRY_MEMORY(buffer_reserve(output, CHUNK_HEADER_SIZE));
	output->size = CHUNK_HEADER_SIZE;
	TRY(compress_columns(writer->compressor, payload, output));
	header.raw_size = payload->size;
	if (outline && outline->size) {
		header.flags |= CHUNK_HAS_OUTLINE;
		buffer_put(output, outline->bytes, outline->size);
	}
	pad(&header, output);
	TRY(buffer_check(output));

	header.stored_size = output->size - CHUNK_HEADER_SIZE;
	header.stored_checksum =
		chunk_checksum(output->bytes + CHUNK_HEADER_SIZE, header.stored_size);
	output->size = 0;
	chunk_header_encode(&header, output);
	output->size += header.stored_size;
	return buffer_check(output);
}
