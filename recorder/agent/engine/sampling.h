/* Sampling by bytes, and the set of blocks that it has kept: only their frees are sent. */
#pragma once

#include "recorder/agent/engine/session.h"

enum { FILTER_SIZE = 1 << 14 };

/*
 * A counting filter of the addresses whose free matters: a count of 0 proves that a free can be
 * skipped. It is small enough to stay in the CPU's cache, unlike the set.
 */
extern HIDDEN uint8_t sampling_filter[FILTER_SIZE];

static inline uint8_t *filter_slot(uintptr_t address)
{
	/* Large blocks all start at the same place in a page, so higher bits are mixed in. */
	return &sampling_filter[((address >> 4) + (address >> 18)) % FILTER_SIZE];
}

/* Draws a number below the interval. A thread without a seed draws 0, and takes the slow path. */
static inline uint64_t sampling_draw(struct thread *thread, uint64_t interval)
{
	thread->random *= 0xf1357aea2e62a9c5;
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

/* Starts with an empty set. */
void sampling_init(void);

/* Adds the block to the set. False if that is full. */
bool sampling_follow(uintptr_t block);

/* Takes the block out of the set, and returns whether it was there. */
bool sampling_unfollow(uintptr_t block);

/* From a change of 1 until one of -1, a free of the address does not take the fast path. */
void filter_count(uintptr_t address, int change);
