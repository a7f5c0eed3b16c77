/*
 * Hashes a thread's Python frames. Most are as they were at its last event, and for those it is
 * enough to compare three words each.
 */
#pragma once

#include "common/python/frames.h"
#include "recorder/agent/engine/session.h"

enum { PYTHON_PATH_HINTS = 256 };

struct python_path {
	uint32_t depth;
	uint16_t hints[PYTHON_PATH_HINTS]; /* by a frame's address: where it may be in `frames` */
	struct python_path_frame {
		const uint8_t *address;
		uint64_t code;
		uint64_t instruction;
		uint64_t hash; /* of the stack from its outermost frame to this one */
	} frames[PYTHON_MAX_FRAMES],
		fresh[PYTHON_MAX_FRAMES]; /* outermost first; innermost first */
};

/* The frames are in the agent's own process. */
static ALWAYS_INLINE const void *python_view_directly(UNUSED void *memory, __u64 address,
						      UNUSED __u8 size)
{
	return (const void *)address;
}

/* Makes `path` that of the frame and its callers, and returns its hash. `frame` is not 0. */
uint64_t python_path_follow(struct python_path *path, const struct python_layout *layout,
			    uint64_t frame);
