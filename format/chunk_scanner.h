/*
 * The first of the reader's three parts. It gives the chunks of a recording's files in their order,
 * and chooses how much of each is decoded. In regular files it looks ahead, to keep threads busy.
 */
#pragma once

#include "format/decoder_pool.h"
#include "format/decompressor.h"
#include "format/file_set.h"
#include "format/reading_plan.h"

struct scanned_chunk {
	struct chunk chunk;
	const char *file_name;
	uint64_t bytes_read; /* of all files, up to the chunk's end */
	/* For a chunk of events or of a checkpoint: */
	struct coded_events events;
	struct decoder_job *job; /* NULL unless a thread decodes them */
	kind_set dropped_kinds; /* for which a later checkpoint stands */

	/* The rest is private. */
	struct buffer copy;
	struct error *error; /* in place of the chunk */
};

enum { SCANNER_QUEUE_LENGTH = 64 };

/* Zero it, and open `files`. */
struct chunk_scanner {
	struct file_set files;
	struct chunk_header
		start; /* of the segment whose checkpoint the plan has chosen, or zero */

	/* The rest is private. */
	struct reading_plan plan;
	uint64_t resolution; /* 0 until there is a plan */
	struct decoder_pool *pool;
	struct decompressor decompressor;
	struct scanned_chunk queue[SCANNER_QUEUE_LENGTH];
	uint64_t first; /* the number of the oldest in the queue, which was given last */
	uint64_t count;
	uint64_t queued_bytes;
	bool is_exhausted;
};

void chunk_scanner_deinit(struct chunk_scanner *scanner);

/* Holds for the chunks that it has not given yet. Only one plan may have threads. */
MUST_CHECK struct error *chunk_scanner_set_plan(struct chunk_scanner *scanner,
						struct reading_plan plan, uint64_t resolution);

/* The chunk is valid until the next call. There is no call after CHUNK_ABSENT or an error. */
MUST_CHECK struct error *chunk_scanner_next(struct chunk_scanner *scanner,
					    const struct scanned_chunk **chunk);
