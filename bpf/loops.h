/*
 * Loops that work in a scratch slot. DEFINE_LOOP(name, count, body) makes a function that runs the
 * body as bpf_loop does.
 */
#pragma once

#include "bpf/scratch.h"

/* Both take this. The legacy build passes on only the slot. */
struct loop {
	struct scratch *scratch;
	void *context;
};

#if LEGACY

/* Calls `step` with each index below the count, until it returns other than 0. It gives that. */
#define STEP_THROUGH(step, slot, first, count)                                                     \
	({                                                                                         \
		long stops = 0;                                                                    \
		_Pragma("nounroll") for (__u64 at = 0; !stops && at < (count); at++)               \
		{                                                                                  \
			stops = step(slot, (first) + at);                                          \
		}                                                                                  \
		stops;                                                                             \
	})

/*
 * The verifier goes through every round of a loop, so a long one is run in blocks. That takes
 * another frame, for which the loops over a stack's frames have no room.
 */
#define LOOP_BLOCK(count) ((count) <= 1024 ? 1 : (count) <= 4096 ? 64 : 1024)

/* Without the barrier, clang would not pass the index to a body that has no use for it. */
#define DEFINE_LOOP(name, count, body)                                                             \
	_Static_assert((count) % LOOP_BLOCK(count) == 0, "a loop has whole blocks");               \
	VERIFIED_ONCE long name##_round(__u64 slot, __u64 index)                                   \
	{                                                                                          \
		barrier_var(index);                                                                \
		struct loop loop = { .scratch = scratch_slot(slot) };                              \
		return !loop.scratch || body(index, &loop);                                        \
	}                                                                                          \
	VERIFIED_ONCE long name##_block(__u64 slot, __u64 block)                                   \
	{                                                                                          \
		return STEP_THROUGH(name##_round, slot, block * LOOP_BLOCK(count),                 \
				    LOOP_BLOCK(count));                                            \
	}                                                                                          \
	static __always_inline void name(struct loop *loop)                                        \
	{                                                                                          \
		__u64 slot = loop->scratch->number;                                                \
		if (LOOP_BLOCK(count) == 1)                                                        \
			STEP_THROUGH(name##_round, slot, 0, count);                                \
		else                                                                               \
			STEP_THROUGH(name##_block, slot, 0, (count) / LOOP_BLOCK(count));          \
	}

#else

#define DEFINE_LOOP(name, count, body)                                                             \
	static __always_inline void name(struct loop *loop)                                        \
	{                                                                                          \
		bpf_loop(count, body, loop, 0);                                                    \
	}

#endif
