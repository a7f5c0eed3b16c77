/* Private to the event decoder: its state, and the taking of numbers from its columns. */
#pragma once

#include <endian.h>

#include "common/vector.h"
#include "format/columns.h"
#include "format/decompressor.h"
#include "format/event_decoder.h"
#include "format/event_model.h"

struct event_decoder {
	struct decompressor decompressor;
	uint64_t resolution;
	uint64_t last_tick; /* the chunk's end, in units of the resolution */
	bool checkpoint;
	bool malformed;
	size_t until_mark; /* how many events are left up to and including the next with a mark */
	struct event_block *block; /* that is being filled */
	struct cursor columns[EVENT_COLUMN_COUNT];
	struct event_model model;
	/* The address and size class of each allocation in the chunk so far, in order. */
	VECTOR(uint64_t) addresses;
	VECTOR(uint8_t) classes;
};

/* The distances between addresses vary in length, so a loop over their bytes would mispredict. */
static ALWAYS_INLINE uint64_t get_long(struct event_decoder *decoder, enum event_column column)
{
	struct cursor *cursor = &decoder->columns[column];
	uint32_t word = UINT32_MAX;
	if (cursor_left(cursor) >= sizeof(word))
		memcpy(&word, cursor->at, sizeof(word));
	word = le32toh(word);
	uint32_t ends = ~word & 0x80808080;
	if (UNLIKELY(!ends))
		return cursor_varint(cursor);
	cursor->at += __builtin_ctz(ends) / 8 + 1;
	word &= ends ^ (ends - 1);
	word = (word & 0x007f007f) | (word & 0x7f007f00) >> 1;
	return (word & 0x3fff) | (word & 0x3fff0000) >> 2;
}

static ALWAYS_INLINE uint64_t get(struct event_decoder *decoder, enum event_column column)
{
	struct cursor *cursor = &decoder->columns[column];
	if (LIKELY(cursor->at < cursor->end && *cursor->at < 0x80))
		return *cursor->at++;
	return get_long(decoder, column);
}

static ALWAYS_INLINE uint64_t get_at_most(struct event_decoder *decoder, enum event_column column,
					  uint64_t most)
{
	uint64_t value = get(decoder, column);
	if (LIKELY(value <= most))
		return value;
	decoder->malformed = true;
	return most;
}

static ALWAYS_INLINE uint64_t get_difference(struct event_decoder *decoder,
					     enum event_column column, uint64_t *previous)
{
	return *previous += unzigzag(get_long(decoder, column));
}

static ALWAYS_INLINE uint32_t get_id(struct event_decoder *decoder, enum event_column column)
{
	return get_at_most(decoder, column, UINT32_MAX);
}

static ALWAYS_INLINE uint32_t get_stack(struct event_decoder *decoder)
{
	uint64_t code = get(decoder, COLUMN_STACK);
	uint64_t id = code / 2;
	if (code % 2) {
		id += decoder->model.highest_stack + 1ULL;
		decoder->model.highest_stack = id;
	}
	if (UNLIKELY(id > UINT32_MAX))
		decoder->malformed = true;
	return id;
}

/* In other_events.c. Gets the fields of an event that is not of memory. */
void get_other_event(struct event_decoder *decoder, struct event *event);
