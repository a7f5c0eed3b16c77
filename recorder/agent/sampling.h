/* Sampling by bytes, and the set of blocks that it has kept: only their frees are sent. */
#pragma once

#include "recorder/agent/session.h"

enum { FILTER_SIZE = 1 << 14 };

/* How many addresses of interest share each slot. It stays in the cache, unlike the set. */
extern HIDDEN uint8_t sampling_filter[FILTER_SIZE];

static inline uint8_t *filter_slot(uintptr_t address)
{
	/* Large blocks all start at the same place in a page. */
	return &sampling_filter[((address >> 4) + (address >> 18)) % FILTER_SIZE];
}

/* A number below the interval. A thread without a seed draws 0, and so leaves the shortcut. */
static inline uint64_t sampling_draw(uint64_t interval)
{
	self.random *= 0xf1357aea2e62a9c5;
	return (__uint128_t)self.random * interval >> 64;
}

void sampling_seed(void);

/* By the latest draw: with probability min(1, max(size, 1) / interval), as the format says. */
static inline bool sampling_keeps(size_t size)
{
	if (!session.settings.sample_interval)
		return true;
	if (UNLIKELY(!self.random))
		sampling_seed();
	return (__uint128_t)self.random * session.settings.sample_interval >> 64 < (size ?: 1);
}

void sampling_init(void);

/* False if the set is full. */
bool sampling_follow(uintptr_t block);

/* Whether the block was in the set. */
bool sampling_unfollow(uintptr_t block);

/* Keeps the free of this address off the shortcut, or ends that. */
void filter_add(uintptr_t address);
void filter_remove(uintptr_t address);
