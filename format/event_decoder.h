/* Turns the columns of one chunk back into events, a batch at a time. */
#pragma once

#include "format/chunk.h"
#include "format/definitions.h"
#include "format/event.h"

struct event_decoder;

MUST_CHECK struct error *event_decoder_create(const struct definition_decoder *definitions,
					      struct event_decoder **decoder);
void event_decoder_destroy(struct event_decoder *decoder);

/* The payload must stay in place until the chunk is used up. */
MUST_CHECK struct error *event_decoder_begin(struct event_decoder *decoder,
					     const struct chunk_header *header,
					     struct cursor payload, uint64_t resolution);

/* Returns how many more events the chunk has. After an error it has none. */
size_t event_decoder_left(const struct event_decoder *decoder);

/* The events stay valid until the next call. */
MUST_CHECK struct error *event_decoder_next(struct event_decoder *decoder,
					    const struct event **events, size_t *count);
