/*
 * Walks a thread's stack, and gives it a slot that the recorder knows it by.
 *
 * Most of a stack is as it was at the last call. Once a walk reaches a frame of the last one, it
 * only checks that the return addresses above are still in place. Only a stack that is in no slot
 * is sent, and of that only the frames that differ from the last one sent.
 */
#pragma once

#include "recorder/agent/shortcuts.h"

struct walked_frame {
	uint64_t ip;
	uint64_t sp;
	uint64_t fp;
	uint64_t hash; /* of the stack from its outermost frame to this one */
	/* A word that must not have changed: the caller's saved fp, if outer frames depend on it.
	 */
	const uint64_t *guard;
	uint64_t guard_value;
	bool needs_fp;
};

struct new_frame {
	uint64_t ip;
	uint64_t sp;
	uint64_t fp;
	struct unwind_rule rule;
};

struct walk {
	uint64_t version; /* of the code */
	uint64_t seed; /* of the hashes; a new one empties the slots */
	uint32_t slot_mask;
	uint32_t reusable; /* how many outer frames of `path` a walk may take over */
	uint32_t sent; /* how many outer frames of `path` the last stack that was sent has too */
	bool cut;
	bool has_shortcuts;
	struct shortcuts shortcuts;
	struct walked_frame path[UNWIND_MAX_FRAMES]; /* outermost first */
	struct new_frame fresh[UNWIND_MAX_FRAMES]; /* innermost first */
	uint64_t slots[LARGE_RING_STACKS]; /* hashes */
};

/* The ring is another one, with that many slots. */
void walk_use_slots(struct walk *walk, uint32_t count);

/* The stack is another thread's. */
void walk_forget_frames(struct walk *walk);

void walk_use_code_version(struct walk *walk, uint64_t version);

/* Returns the slot for the stack of that frame's caller, or -1 if the ring has no room. */
int walk_stack(struct writer *writer, const struct frame_record *frame);
