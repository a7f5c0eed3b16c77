/*
 * A copy of the pages that a stopped process has written, which are the only ones that can point to
 * its heap. Every other address reads as 0. Nothing of it may reach the trace or a core dump.
 */
#pragma once

#include "recorder/sources/scan/snapshot/spans.h"
#include "recorder/system/memory_map.h"

struct snapshot {
	memory_map map; /* from the maps file, so without what only smaps tells */
	span_list runs; /* of copied pages, by address. None crosses the end of an area */
	VECTOR(const uint64_t *) copies; /* of each run */
	uint64_t unreadable_bytes;
	char *memory;
	size_t capacity;
};

void snapshot_deinit(struct snapshot *snapshot);

/* What a snapshot of a process with this smaps file would take. */
struct snapshot_cost {
	uint64_t bytes;
	uint64_t address_space; /* whose page tables have to be searched */
	uint64_t unreadable_bytes; /* written pages that the process has made inaccessible */
};

struct snapshot_cost snapshot_estimate(const memory_map *smaps);

/* Gets memory for the copy and touches it, which takes far longer than copying into it. */
MUST_CHECK struct error *snapshot_reserve(struct snapshot *snapshot, uint64_t bytes);

/* Replaces the copy. At the deadline it gives up, with the error number ETIMEDOUT. */
MUST_CHECK struct error *snapshot_take(struct snapshot *snapshot, uint32_t tid, uint64_t deadline);

/* Reads are fast while they stay in one run. Start with `{ snapshot }`. */
struct snapshot_reader {
	const struct snapshot *snapshot;
	struct span run;
	const uint64_t *copy;
};

/* Moves to the first run that ends after the address. False if there is none. */
bool snapshot_seek(struct snapshot_reader *reader, uint64_t address);

/* The address must be a multiple of 8. */
static inline uint64_t snapshot_word(struct snapshot_reader *reader, uint64_t address)
{
	if (UNLIKELY(!span_holds(reader->run, address)) &&
	    (!snapshot_seek(reader, address) || address < reader->run.start))
		return 0;
	return reader->copy[(address - reader->run.start) / sizeof(uint64_t)];
}

/* Aligned words that follow each other both in the target and in the copy. */
struct words {
	uint64_t address;
	const uint64_t *items;
	size_t count;
};

/* Takes the next copied words off the front of `rest`. False once it has no more. */
static inline bool snapshot_next(struct snapshot_reader *reader, struct span *rest,
				 struct words *words)
{
	uint64_t start = roundup(rest->start, sizeof(uint64_t));
	if (start >= rest->end ||
	    (UNLIKELY(!span_holds(reader->run, start)) && !snapshot_seek(reader, start)))
		return false;
	start = MAX(start, reader->run.start);
	rest->start = MIN(rest->end, reader->run.end);
	if (start >= rest->start)
		return false;
	*words = (struct words){ start,
				 reader->copy + (start - reader->run.start) / sizeof(uint64_t),
				 (rest->start - start) / sizeof(uint64_t) };
	return true;
}
