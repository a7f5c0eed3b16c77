/*
 * Walks a thread's stack, and gives it a slot that the recorder knows it by.
 *
 * Most of a stack is as it was at the last call. Once a walk reaches a frame of the last one, it
 * only checks that the return addresses above are still in place. Only a stack that is in no slot
 * is sent, and of that only the frames that differ from the last one sent.
 */
#pragma once

#include "recorder/agent/engine/code.h"
#include "recorder/agent/engine/rare_steps.h"
#include "recorder/agent/engine/shortcuts.h"

struct walked_frame {
	uint64_t ip;
	uint64_t sp;
	uint64_t fp;
	uint64_t hash; /* of the stack from its outermost frame to this one */
	/*
	 * The frame can be reused only while this word of the stack has `guard_value`. It is the
	 * caller's saved fp if outer frames depend on that, and otherwise the return address.
	 */
	const uint64_t *guard;
	uint64_t guard_value;
	struct unwind_rule rule;
	bool needs_fp; /* this frame's CFA, or an outer one's, is computed from `fp` */
};

/* Only for a frame that has a caller in the path, and a simple rule. */
static inline const uint64_t *place_of_return(const struct walked_frame *frame)
{
	return (const uint64_t *)frame[-1].sp + unwind_return_slot(frame->rule);
}

struct new_frame {
	uint64_t ip;
	uint64_t sp;
	uint64_t fp;
	struct unwind_rule rule;
};

struct walk {
	uint64_t version; /* the code_version that the slots were filled under */
	uint64_t seed; /* of the hashes; a new one empties the slots */
	uint32_t slot_mask;
	uint32_t reusable; /* how many outer frames of `path` a walk may take over */
	uint32_t sent; /* how many outer frames of `path` the last stack that was sent has too */
	bool cut;
	bool has_shortcuts;
	struct code_workspace workspace;
	struct rare_steps rare;
	struct shortcuts shortcuts;
	struct walked_frame path[UNWIND_MAX_FRAMES]; /* outermost first */
	struct new_frame fresh[UNWIND_MAX_FRAMES]; /* innermost first */
	uint64_t slots[MANY_STACK_SLOTS]; /* hashes */
};

static inline uint32_t walk_slot_of(const struct walk *walk, uint64_t hash)
{
	return (hash >> 32) & walk->slot_mask;
}

/* Empties the slots, and uses `count` of them from now on. */
void walk_use_slots(struct walk *walk, uint32_t count);

/* Drops the last walk and the shortcuts, as when the writer passes to another thread. */
void walk_forget_frames(struct walk *walk);

/* Empties the slots if a module was unloaded, since its addresses may now be other code's. */
void walk_use_code_version(struct walk *walk, uint64_t version);

/* Returns the slot for the stack of that frame's caller, or -1 if the ring has no room. */
int walk_stack(struct writer *writer, const struct frame_record *frame);

/*
 * Whether the frame's caller runs within a call that is to return to this address with this stack
 * pointer. Where the stack cannot be followed that far, it is enough that nothing speaks against
 * it.
 */
bool walk_is_within_call(struct writer *writer, const struct frame_record *frame,
			 uint64_t sp_of_caller, uint64_t return_address);

/* Probes a page without risking a fault. False also where a seccomp filter may forbid that. */
bool page_is_readable(uint64_t page);
