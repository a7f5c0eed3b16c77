/*
 * Finds the checkpoint from which a window's blocks are best followed. It steps from one chunk
 * header of a plain file to the next, and reads the contents of checkpoints only.
 */
#pragma once

#include "common/error.h"
#include "format/chunk.h"

/* Set the first two members as in a reading_plan, and zero the rest. */
struct checkpoint_finder {
	uint64_t before;
	uint64_t least_spared;
	struct chunk_header found; /* of its SEGMENT chunk; zero if there is none */

	/* The rest is private. */
	struct chunk_header candidate; /* of one whose chunks have so far been intact */
	uint64_t next_sequence;
	uint64_t passed_bytes; /* of events, uncompressed */
	bool is_done;
};

/*
 * Takes a recording's files in their order, and leaves the descriptor's offset alone. It gives a
 * file up at anything but a chunk: the reader is the one to report that.
 */
MUST_CHECK struct error *checkpoint_finder_search(struct checkpoint_finder *finder, int descriptor);
