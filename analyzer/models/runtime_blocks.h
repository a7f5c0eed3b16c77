/*
 * The built-in suppressions: blocks that the loader and the libraries of C, C++, OpenMP and Rust
 * allocate for themselves and keep. They are known by their stacks and their number.
 */
#pragma once

#include "analyzer/models/thread_stacks.h"

struct runtime_blocks {
	const struct playback *playback;

	/* The rest is private. */
	struct thread_stacks threads;
	VECTOR(struct runtime_place {
		uint8_t rule; /* an index in the table of rules */
		bool is_in_loader;
	}) places;
	VECTOR(bool) has_runtime_frame; /* by call: some frame has a rule or is in the loader */
};

/* `runtime` must not move afterwards. */
MUST_CHECK struct error *runtime_blocks_init(struct runtime_blocks *runtime,
					     struct playback *playback);
void runtime_blocks_deinit(struct runtime_blocks *runtime);

/* The leaked heap blocks that one process has from one stack. */
struct runtime_suspect {
	uint32_t image;
	uint32_t call;
	uint64_t bytes;
	uint64_t blocks;
	bool is_growing;
};

/* Looks at the calls that have been resolved since it last did. The trace must have been played. */
MUST_CHECK struct error *runtime_blocks_update(struct runtime_blocks *runtime);

/* Whether they are what the runtime keeps for itself. Their call must have been looked at. */
bool is_runtime_block(const struct runtime_blocks *runtime, struct runtime_suspect suspect);
