/* Space in which to put a large record together. */
#pragma once

#include "bpf/shared.h"

/*
 * A uprobe program can be preempted, and a sampling program can interrupt one on the same thread.
 * Neither a CPU nor a thread can therefore own scratch space: each run takes a slot from a pool.
 */
static __always_inline struct scratch *scratch_slot(__u32 index)
{
	index %= settings.scratch_slots;
	return bpf_map_lookup_elem(&reel_scratch, &index);
}

#if LEGACY

/*
 * An addition orders no other access, so each CPU keeps to its own share of the pool. Returns the
 * slot's number, or -1.
 */
VERIFIED_ONCE int claim_scratch_slot(void)
{
	__u32 share = settings.slots_of_cpu;
	__u32 number = bpf_get_smp_processor_id() * share;
	for (__u32 attempt = 0; attempt < share; attempt++, number++) {
		struct scratch *scratch = scratch_slot(number);
		if (scratch && claim(&scratch->busy, 1, ~0U)) {
			scratch->number = number;
			return (int)number;
		}
	}
	return -1;
}

static __always_inline struct scratch *take_scratch(void)
{
	int number = claim_scratch_slot();
	return number < 0 ? 0 : scratch_slot(number);
}

static __always_inline void release_scratch(struct scratch *scratch)
{
	__sync_fetch_and_add(&scratch->busy, -1);
}

#else

enum { SCRATCH_ATTEMPTS = 256 };

/* The extra, last round only lets take_scratch tell failure by the count that bpf_loop returns. */
static long try_scratch_slot(__u32 attempt, __u32 *index)
{
	if (attempt == SCRATCH_ATTEMPTS)
		return 1;
	struct scratch *scratch = scratch_slot(*index);
	if (scratch && __sync_val_compare_and_swap(&scratch->busy, 0, 1) == 0)
		return 1;
	*index = bpf_get_prandom_u32();
	return 0;
}

static __always_inline struct scratch *take_scratch(void)
{
	__u32 index = bpf_get_smp_processor_id();
	long attempts = bpf_loop(SCRATCH_ATTEMPTS + 1, try_scratch_slot, &index, 0);
	return attempts > 0 && attempts <= SCRATCH_ATTEMPTS ? scratch_slot(index) : 0;
}

static __always_inline void release_scratch(struct scratch *scratch)
{
	__sync_lock_test_and_set(&scratch->busy, 0);
}

#endif

/* How many bytes follow the record so far. */
static __always_inline __u64 scratch_tail_size(const struct scratch *scratch)
{
	return (__u64)scratch->record.stack.frame_count * 8 + scratch->record.header.stack_bytes;
}
