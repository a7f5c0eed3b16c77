/* Follows the chunks of one segment by their sizes. */
#pragma once

#include "recorder/sources/scan/glibc/walk.h"

struct chain {
	const char *flaw; /* why the chunks do not lead to a segment's end, or NULL */
	uint64_t length; /* how many were sound */
	uint64_t stop; /* the top chunk, the first fencepost or the chunk with the flaw */
	uint64_t end; /* of the segment */
};

/*
 * Finds out whether a segment starts there, and changes nothing. One of the main arena ends at or
 * before `limit`, and any other exactly there.
 */
struct chain glibc_try_segment(struct walk *walk, const struct arena *arena, uint64_t start,
			       uint64_t limit);

/* Does the same for a segment that is known to start there, and adds it to the walk. */
MUST_CHECK struct error *glibc_add_segment(struct walk *walk, const struct arena *arena,
					   uint64_t start, uint64_t limit, struct chain *chain);

/*
 * Bins are rings with links in both directions. This is a hash of the link forward from a chunk or
 * a bin, less a hash of the link that its backward pointer claims. The sum over all bins and all
 * free chunks is 0 if they link to each other and to nothing else. Following the rings would tell
 * the same, with a cache miss for each chunk.
 */
uint64_t glibc_link_balance(struct walk *walk, uint64_t chunk);
