/*
 * Outlines, which are a trace's index.
 *
 * A query on a window needs a few kinds of events from outside it, such as losses and exits. A
 * chunk's outline repeats its events of the kinds that are rare in it, and names the kinds that it
 * omits. It follows the chunk's zstd frame, where earlier readers see padding.
 */
#pragma once

#include "common/vector.h"
#include "format/decompressor.h"
#include "format/event.h"

struct outline {
	kind_set omitted;
	struct cursor payload; /* as that of an EVENTS chunk with the same times */
};

/* Returns false unless the chunk has one. */
bool outline_find(const struct chunk_header *header, struct cursor stored, struct outline *outline);

/* Gives a chunk without an outline one that omits everything. Returns false if it cannot. */
bool outline_derive(struct decompressor *decompressor, const struct chunk_header *header,
		    struct cursor stored, struct outline *outline);

void outline_encode(kind_set omitted, const struct buffer *payload, struct buffer *output);

/* Returns at least the kinds that a chunk's column of operations has. */
kind_set kinds_of_operations(struct cursor operations);

/* The events of a chunk that may come into its outline. A zeroed draft is empty. */
struct outline_draft {
	uint32_t counts[EVENT_KIND_COUNT];
	VECTOR(struct event) events;
	struct buffer readings; /* COUNTERS_MAX for each snapshot */
};

void outline_draft_deinit(struct outline_draft *draft);
void outline_draft_clear(struct outline_draft *draft);

/* Takes each event that is not of memory, with the time that it has in the chunk. */
MUST_CHECK struct error *outline_draft_add(struct outline_draft *draft, const struct event *event,
					   uint64_t time);

/* Keeps only the kinds that are rare among a chunk's `total` events, and returns those. */
kind_set outline_draft_choose(struct outline_draft *draft, size_t total);
