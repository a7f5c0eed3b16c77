/* The framing of a trace: its signature, and the header in front of each chunk's zstd frame. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/buffer.h"

/* As in PNG, a transfer in text mode changes one of the high bit, CR LF, Ctrl-Z, LF and NUL. */
#define TRACE_MAGIC "\x89REEL\r\n\x1a\n"
#define CHUNK_SYNC "\xf3R\xc5k"

enum {
	TRACE_MAGIC_SIZE = sizeof(TRACE_MAGIC), /* with its NUL */
	TRACE_SIGNATURE_SIZE = TRACE_MAGIC_SIZE + 2, /* and the version */
	CHUNK_SYNC_SIZE = sizeof(CHUNK_SYNC) - 1,
	CHUNK_HEADER_SIZE = 48,
	CHUNK_MAX_RAW_SIZE = 32 << 20,
	CHUNK_MAX_STORED_SIZE = 33 << 20,
	CHUNK_MAX_EVENTS = 1 << 20,
};

/* The numbers of kinds, flags and columns are part of the format. */
enum chunk_kind {
	CHUNK_SEGMENT = 1,
	CHUNK_DEFINITIONS = 2,
	CHUNK_CHECKPOINT = 3,
	CHUNK_EVENTS = 4,
	CHUNK_END = 5,
};

enum chunk_flag {
	CHUNK_MUST_UNDERSTAND = 1, /* a reader that does not know the kind may not skip it */
	/*
	 * This is set from a segment's first chunk up to, but not on, the last chunk of its
	 * checkpoint.
	 */
	CHUNK_CHECKPOINT_FOLLOWS = 2,
	CHUNK_HAS_OUTLINE = 4,
};

enum end_column { END_COLUMN_REASON = 0, END_COLUMN_COUNT };

struct chunk_header {
	uint8_t kind;
	uint8_t flags;
	/* Counts the recording's chunks from 0, in 48 bits. An end record uses up no number. */
	uint64_t sequence;
	uint32_t stored_size;
	uint32_t raw_size;
	uint64_t from_time;
	uint64_t to_time;
	uint32_t stored_checksum;
	uint32_t recording; /* the low 32 bits of the recording's id */
};

uint32_t chunk_checksum(const void *bytes, size_t size);

/*
 * A chunk that compresses better than this is padded, so that the time and memory it takes to read
 * a file are bounded by its size. Events may expand further, since they do not stay in memory.
 */
static inline uint32_t chunk_least_stored_size(const struct chunk_header *header)
{
	bool events = header->kind == CHUNK_EVENTS || header->kind == CHUNK_CHECKPOINT;
	return header->raw_size / (events ? 1024 : 16);
}

void chunk_header_encode(const struct chunk_header *header, struct buffer *output);

/* Returns false unless the CHUNK_HEADER_SIZE bytes have the sync marker and the right checksum. */
bool chunk_header_decode(const uint8_t *bytes, struct chunk_header *header);
