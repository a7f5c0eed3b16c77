/* Turns events into the columns of one chunk at a time. */
#pragma once

#include "format/definitions.h"
#include "format/event.h"

struct event_encoder;

MUST_CHECK struct error *event_encoder_create(struct definition_encoder *definitions,
					      uint64_t resolution, struct event_encoder **encoder);
void event_encoder_destroy(struct event_encoder *encoder);

/* Starts a chunk at `time`. A checkpoint's events have earlier times, in any order. */
void event_encoder_begin(struct event_encoder *encoder, uint64_t time, bool checkpoint);

/* Takes as many events as fit in the chunk. */
MUST_CHECK struct error *event_encoder_add(struct event_encoder *encoder,
					   const struct event *events, size_t count, size_t *taken);

size_t event_encoder_count(const struct event_encoder *encoder);

/* Returns the time of the latest event, or of the chunk's start if it has none. */
uint64_t event_encoder_time(const struct event_encoder *encoder);

/* Moves the columns into a payload, and appends an outline if the chunk is worth one. */
MUST_CHECK struct error *event_encoder_take(struct event_encoder *encoder, struct buffer *payload,
					    struct buffer *outline);
