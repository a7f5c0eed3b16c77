#include "format/unwrapper.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum {
	GZIP_MAGIC = 0x088b1f,
	GZIP_WINDOW_BITS = 16 + MAX_WBITS, /* zlib's way of asking for a gzip header */
	ZSTD_WINDOW_BITS = 27, /* 128 MiB, as for the zstd program */
};

struct unwrapper {
	ZSTD_DCtx *zstd; /* NULL for gzip */
	z_stream gzip;
};

struct error *unwrapper_create(struct cursor start, struct unwrapper **unwrapper)
{
	uint32_t magic = cursor_unsigned(&start, WRAPPER_MAGIC_SIZE);
	bool gzip = (magic & 0xffffff) == GZIP_MAGIC;
	*unwrapper = NULL;
	if (!gzip && magic != ZSTD_MAGICNUMBER &&
	    (magic & ZSTD_MAGIC_SKIPPABLE_MASK) != ZSTD_MAGIC_SKIPPABLE_START)
		return NULL;

	struct unwrapper *created AUTO(unwrapper_destroy) = NULL;
	TRY_ALLOCATE(created, 1);
	if (gzip) {
		TRY_MEMORY(inflateInit2(&created->gzip, GZIP_WINDOW_BITS) == Z_OK);
	} else {
		created->zstd = ZSTD_createDCtx();
		TRY_MEMORY(created->zstd);
		ZSTD_DCtx_setParameter(created->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_BITS);
	}
	*unwrapper = TAKE(created);
	return NULL;
}

void unwrapper_destroy(struct unwrapper *unwrapper)
{
	if (!unwrapper)
		return;
	ZSTD_freeDCtx(unwrapper->zstd);
	inflateEnd(&unwrapper->gzip);
	free(unwrapper);
}

static bool step_gzip(z_stream *stream, struct cursor *input, struct buffer *output)
{
	stream->next_in = input->at;
	stream->avail_in = cursor_left(input);
	stream->next_out = output->bytes + output->size;
	stream->avail_out = output->capacity - output->size;
	int status = inflate(stream, Z_NO_FLUSH);
	input->at = stream->next_in;
	output->size = stream->next_out - output->bytes;
	if (status == Z_STREAM_END)
		status = inflateReset(stream); /* another member may follow */
	return status == Z_OK || status == Z_BUF_ERROR;
}

static bool step_zstd(ZSTD_DCtx *stream, struct cursor *input, struct buffer *output)
{
	ZSTD_inBuffer from = { input->at, cursor_left(input), 0 };
	ZSTD_outBuffer to = { output->bytes, output->capacity, output->size };
	size_t status = ZSTD_decompressStream(stream, &to, &from);
	cursor_slice(input, from.pos);
	output->size = to.pos;
	return !ZSTD_isError(status);
}

bool unwrapper_step(struct unwrapper *unwrapper, struct cursor *input, struct buffer *output)
{
	return unwrapper->zstd ? step_zstd(unwrapper->zstd, input, output)
			       : step_gzip(&unwrapper->gzip, input, output);
}
