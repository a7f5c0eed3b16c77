/* Compresses payloads into checksummed chunks. */
#pragma once

#include <zstd.h>

#include "format/chunk.h"

struct chunk_writer {
	ZSTD_CCtx *compressor;
};

MUST_CHECK struct error *chunk_writer_init(struct chunk_writer *writer);
void chunk_writer_deinit(struct chunk_writer *writer);

/*
 * Replaces `output` with the chunk. `header` gives all but the sizes and the checksum. The outline
 * may be empty or NULL.
 */
MUST_CHECK struct error *chunk_writer_encode(const struct chunk_writer *writer,
					     struct chunk_header header,
					     const struct buffer *payload,
					     const struct buffer *outline, struct buffer *output);
