#include "format/decompressor.h"

#include "format/columns.h"

void decompressor_deinit(struct decompressor *decompressor)
{
	ZSTD_freeDCtx(TAKE(decompressor->context));
	buffer_deinit(&decompressor->raw);
}

size_t stored_frame_size(struct cursor stored)
{
	/* libzstd would also take its legacy frame formats, which a trace may not use. */
	struct cursor magic = stored;
	if (cursor_unsigned(&magic, 4) != ZSTD_MAGICNUMBER)
		return 0;
	size_t size = ZSTD_findFrameCompressedSize(stored.at, cursor_left(&stored));
	return ZSTD_isError(size) ? 0 : size;
}

static struct error *prepare(struct decompressor *decompressor, const struct chunk_header *header)
{
	if (header->stored_size < chunk_least_stored_size(header))
		return error_create("a chunk expands by more than the limit");
	decompressor->context = decompressor->context ?: ZSTD_createDCtx();
	TRY_MEMORY(decompressor->context);
	TRY_MEMORY(buffer_reserve(&decompressor->raw, header->raw_size + 1));
	return NULL;
}

struct error *decompress_payload(struct decompressor *decompressor,
				 const struct chunk_header *header, struct cursor stored,
				 struct cursor *payload)
{
	TRY(prepare(decompressor, header));
	size_t frame = stored_frame_size(stored);
	if (!frame || ZSTD_decompressDCtx(decompressor->context, decompressor->raw.bytes,
					  header->raw_size, stored.at, frame) != header->raw_size)
		return error_create("a chunk does not decompress");
	*payload = cursor_over(decompressor->raw.bytes, header->raw_size);
	return NULL;
}

static bool decompress_up_to(ZSTD_DCtx *context, ZSTD_inBuffer *input, ZSTD_outBuffer *output,
			     size_t size)
{
	output->size = size;
	return !ZSTD_isError(ZSTD_decompressStream(context, output, input)) && output->pos == size;
}

bool decompress_first_column(struct decompressor *decompressor, const struct chunk_header *header,
			     struct cursor stored, struct cursor *column)
{
	struct error *error AUTO_ERROR = prepare(decompressor, header);
	if (error)
		return false;
	ZSTD_DCtx *context = decompressor->context;
	ZSTD_DCtx_reset(context, ZSTD_reset_session_only);
	ZSTD_inBuffer input = { stored.at, stored_frame_size(stored), 0 };
	ZSTD_outBuffer output = { decompressor->raw.bytes, 0, 0 };
	if (!decompress_up_to(context, &input, &output, MIN(header->raw_size, 2 * VARINT_MAX_SIZE)))
		return false;

	struct cursor payload = cursor_over(output.dst, header->raw_size);
	uint64_t tag;
	*column = column_next(&payload, &tag);
	size_t end = header->raw_size - cursor_left(&payload);
	return !tag && !payload.failed &&
	       (end <= output.pos || decompress_up_to(context, &input, &output, end));
}
