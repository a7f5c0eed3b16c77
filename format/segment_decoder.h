/*
 * The second of the reader's three parts. It decodes the chunks of one segment at a time, holds
 * that segment's tables, and gives events with the catalog's ids. It knows nothing of the order of
 * chunks, and any error is for the sequencer to judge.
 */
#pragma once

#include "format/chunk_scanner.h"
#include "format/definitions.h"
#include "format/header.h"
#include "format/outline_check.h"

struct segment_decoder {
	bool has_events; /* the latest chunk has more to give */
	bool checks_outlines;

	/* The rest is private. */
	struct definition_decoder definitions;
	struct decompressor decompressor;
	struct decoder_job *job; /* if it is NULL, the next two decode the chunk */
	struct event_decoder *own_decoder;
	struct event_block *own_block;
	struct event_block *block;
	size_t given; /* of the block's events */
	kind_set dropped_kinds;
	struct outline_check check;
};

/* Call deinit after a failure too. */
MUST_CHECK struct error *segment_decoder_init(struct segment_decoder *decoder,
					      struct catalog *catalog);
void segment_decoder_deinit(struct segment_decoder *decoder);

/* Reads a SEGMENT chunk, and empties the tables. */
MUST_CHECK struct error *segment_decoder_begin(struct segment_decoder *decoder,
					       const struct chunk *chunk,
					       struct trace_header *header);

MUST_CHECK struct error *segment_decoder_define(struct segment_decoder *decoder,
						const struct chunk *chunk);

/* Reads an END chunk. The reason is a string. */
MUST_CHECK struct error *segment_decoder_end(struct segment_decoder *decoder,
					     const struct chunk *chunk, uint32_t *reason);

/* The chunk must last while the decoder `has_events`. */
MUST_CHECK struct error *segment_decoder_begin_events(struct segment_decoder *decoder,
						      const struct scanned_chunk *chunk);

/* Gives up to BATCH_MAX_EVENTS, perhaps none, which are valid until the next call. */
MUST_CHECK struct error *segment_decoder_next(struct segment_decoder *decoder,
					      const struct event **events, size_t *count);
