/* Gets a chunk's payload out of its stored bytes. */
#pragma once

#include <zstd.h>

#include "common/cursor.h"
#include "format/chunk.h"

/* A zeroed one is ready for use. What it gives is valid until its next call. */
struct decompressor {
	ZSTD_DCtx *context;
	struct buffer raw;
};

void decompressor_deinit(struct decompressor *decompressor);

/* Returns the size of the frame with which the stored bytes start, or 0 if they start with none. */
size_t stored_frame_size(struct cursor stored);

MUST_CHECK struct error *decompress_payload(struct decompressor *decompressor,
					    const struct chunk_header *header, struct cursor stored,
					    struct cursor *payload);

/* Decompresses no more than column 0 takes. Returns false if it cannot, or if there is none. */
bool decompress_first_column(struct decompressor *decompressor, const struct chunk_header *header,
			     struct cursor stored, struct cursor *column);
