/*
 * Turns one chunk back into events, a block at a time. The events have their segment's own ids, so
 * a decoder needs nothing of the chunks before, and any thread can run one.
 */
#pragma once

#include "common/cursor.h"
#include "format/chunk.h"
#include "format/event.h"

/* A block is long enough to be worth waking a thread for, and a few fit in a core's cache. */
enum { BLOCK_EVENTS = 8 * BATCH_MAX_EVENTS };

/* A zeroed block is ready for use. */
struct event_block {
	struct event_block *next; /* for its holder */
	size_t count;
	bool is_last; /* of its chunk */
	struct error *error; /* why the chunk's events end here, for the holder to take */
	struct counter_reading (*readings)[COUNTERS_MAX]; /* from the first snapshot on */
	struct event events[BLOCK_EVENTS];
};

void event_block_destroy(struct event_block *block);

/* The events of a chunk as they lie in the file. */
struct coded_events {
	const struct chunk_header *header;
	uint64_t resolution;
	struct cursor bytes;
	bool is_outline; /* the bytes are the payload of its outline, and not its stored bytes */
};

struct event_decoder;

MUST_CHECK struct error *event_decoder_create(struct event_decoder **decoder);
void event_decoder_destroy(struct event_decoder *decoder);
DEFINE_AUTO(struct event_decoder, event_decoder_destroy)

/* The bytes must stay in place until the last block. */
MUST_CHECK struct error *event_decoder_begin(struct event_decoder *decoder,
					     const struct coded_events *coded);

void event_decoder_fill(struct event_decoder *decoder, struct event_block *block);

ERROR_RESULT struct error *error_of_malformed_events(void);
