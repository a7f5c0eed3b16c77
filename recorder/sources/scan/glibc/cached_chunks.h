/*
 * The singly linked lists of fastbins and threads' caches. From 2.32 on they use *safe linking*,
 * where a link is XORed with its own address, shifted.
 */
#pragma once

#include "recorder/sources/scan/glibc/walk.h"

struct cached_list {
	uint64_t first; /* 0 if it is empty */
	uint64_t link_offset; /* how far into a chunk the links point */
	struct span sizes; /* that its chunks may have */
	uint64_t longest; /* the most chunks that it may have */
	/* glibc_measure_list sets these: */
	enum linking linking;
	uint64_t length;
};

/* The size of the chunk, or 0 if none can be there or it is already marked. */
uint64_t glibc_unmarked_size(struct walk *walk, uint64_t chunk);

/* Marks a chunk that has such a size as being no block. */
void glibc_mark_chunk(struct walk *walk, uint64_t chunk);

/* Whether the list leads to its end through unmarked chunks of the right sizes. */
bool glibc_measure_list(struct walk *walk, struct cached_list *list);

/* Empties lists whose linking is known, marking their chunks and counting them as free. */
MUST_CHECK struct error *glibc_mark_lists(struct walk *walk, struct cached_list *lists,
					  size_t count);
