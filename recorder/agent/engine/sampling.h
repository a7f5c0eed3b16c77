/* Sampling by bytes, and the set of blocks that it has kept: only their frees are sent. */
#pragma once

#include "recorder/agent/engine/session.h"

/*
 * A counting filter of the addresses whose free matters: a count of 0 proves that a free can be
 * skipped. It is small enough to stay in the CPU's cache, unlike the set.
 */
extern HIDDEN uint8_t sampling_filter[FILTER_SIZE];

/* Large blocks all start at the same place in a page, so higher bits are mixed in. */
static inline uint8_t *filter_slot(uintptr_t address)
{
	return &sampling_filter[((address + (address >> FILTER_MIX_SHIFT)) >> FILTER_SHIFT) %
				FILTER_SIZE];
}

/* Draws a number below the interval. A thread without a seed draws 0, and takes the slow path. */
static inline uint64_t sampling_draw(struct thread *thread, uint64_t interval)
{
	thread->random *= DRAW_MULTIPLIER;
	return (__uint128_t)thread->random * interval >> 64;
}

void sampling_seed(struct thread *thread);

/* Judges by the hook's draw, keeping a block with probability min(1, max(size, 1) / interval). */
static inline bool sampling_keeps(struct thread *thread, size_t size)
{
	if (!session.settings.sample_interval)
		return true;
	if (UNLIKELY(!thread->random))
		sampling_seed(thread);
	return (__uint128_t)thread->random * session.settings.sample_interval >> 64 < (size ?: 1);
}

/*
 * These two judge by a draw of their own. The call has got this far with probability
 * min(1, (size + 1) / screened_at), and is kept with the same probability as above in all.
 */
bool sampling_thins_out(struct thread *thread, size_t size, uint64_t screened_at);

static inline bool sampling_keeps_screened(struct thread *thread, size_t size, uint64_t screened_at)
{
	return !session.settings.sample_interval || !sampling_thins_out(thread, size, screened_at);
}

/* Starts with an empty set. */
void sampling_init(void);

/* Adds the block to the set. False if that is full. */
bool sampling_follow(uintptr_t block);

/* Takes the block out of the set, and returns whether it was there. */
bool sampling_unfollow(uintptr_t block);

/* From a change of 1 until one of -1, a free of the address does not take the fast path. */
void filter_count(uintptr_t address, int change);
