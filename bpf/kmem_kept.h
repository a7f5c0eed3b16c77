/*
 * Which kernel objects and pages were recorded, so that only their frees are sent.
 *
 * Every free on the machine asks, from any context. A hash map would take locks that an interrupt
 * can find held, and allocate the very memory that is being traced. These tables do neither, and
 * when they run out of room they err towards sending a free.
 */
#pragma once

#include "bpf/kmem_wire.h"
#include "bpf/shared.h"

enum { BUCKET_SLOTS = 7, BUCKET_BITS = 17, CLAIM_BITS = 4 };

struct bucket {
	__u64 addresses[BUCKET_SLOTS];
	__u32 claims; /* the legacy build's locks on the slots */
	__u32 overflowed;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE); /* which aligns the buckets with cache lines */
	__uint(max_entries, 1 << BUCKET_BITS);
	__type(key, __u32);
	__type(value, struct bucket);
} kept_objects SEC(".maps");

/* A bit for each page frame. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, __u64);
} kept_pages SEC(".maps");

enum kept { NOT_KEPT, KEPT, PERHAPS_KEPT };

static __always_inline struct bucket *bucket_of(__u64 address)
{
	__u32 index = address * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS);
	return bpf_map_lookup_elem(&kept_objects, &index);
}

#if LEGACY

/* Additions to a slot have the same outcome in any order, so its lock need order nothing. */
static __always_inline bool fill_slot(struct bucket *bucket, int slot, __u64 address)
{
	__u32 unit = 1U << slot * CLAIM_BITS;
	if (!claim(&bucket->claims, unit, (unit << CLAIM_BITS) - unit))
		return false;
	__sync_fetch_and_add(&bucket->addresses[slot], address);
	return true;
}

static __always_inline void empty_slot(struct bucket *bucket, int slot)
{
	__sync_fetch_and_add(&bucket->addresses[slot], -bucket->addresses[slot]);
	__sync_fetch_and_add(&bucket->claims, -(1U << slot * CLAIM_BITS));
}

#else

static __always_inline bool fill_slot(struct bucket *bucket, int slot, __u64 address)
{
	return !__sync_val_compare_and_swap(&bucket->addresses[slot], 0, address);
}

static __always_inline void empty_slot(struct bucket *bucket, int slot)
{
	bucket->addresses[slot] = 0;
}

#endif

static __always_inline void keep_object(__u64 address)
{
	struct bucket *bucket = bucket_of(address);
	if (!bucket)
		return;
	for (int slot = 0; slot < BUCKET_SLOTS; slot++) {
		if (!bucket->addresses[slot] && fill_slot(bucket, slot, address))
			return;
	}
	bucket->overflowed = true;
}

/* Only an object's owner asks about it, so nothing else can be changing its slot. */
static __always_inline enum kept drop_object(__u64 address)
{
	struct bucket *bucket = bucket_of(address);
	if (!bucket)
		return PERHAPS_KEPT;
	for (int slot = 0; slot < BUCKET_SLOTS; slot++) {
		if (bucket->addresses[slot] == address) {
			empty_slot(bucket, slot);
			return KEPT;
		}
	}
	return bucket->overflowed ? PERHAPS_KEPT : NOT_KEPT;
}

/* A run starts at a multiple of its length, a power of two, so it shares at most one word. */
struct page_run {
	__u64 frame;
	__u64 count;
	__u64 keep;
	__u64 before; /* each enum kept that a word gave */
};

/* Only a page's owner changes its bit, so an addition can set or clear that. */
VERIFIED_ONCE enum kept mark_page_word(__u64 frame, __u64 count, __u64 keep)
{
	__u32 key = frame / 64;
	__u64 *word = key == frame / 64 ? bpf_map_lookup_elem(&kept_pages, &key) : 0;
	if (!word)
		return PERHAPS_KEPT;
	__u64 mask = count >= 64 ? ~0ULL : ((1ULL << count) - 1) << frame % 64;
	__u64 before = *(volatile __u64 *)word & mask;
	__u64 change = (keep ? mask : 0) - before;
	if (change)
		__sync_fetch_and_add(word, change);
	return before ? KEPT : NOT_KEPT;
}

static long mark_part_of_run(__u32 index, struct page_run *run)
{
	run->before |= mark_page_word(run->frame + index * 64ULL, run->count, run->keep);
	return 0;
}

/* Keeps or drops the pages, and tells whether any of them was kept before. */
static __always_inline enum kept mark_pages(__u64 frame, __u64 count, bool keep)
{
	/* No kernel that takes the legacy build has larger runs. */
	enum { MOST_WORDS = (1 << 13) / 64 };

	struct page_run run = { frame, count, keep, NOT_KEPT };
	REPEAT_UP_TO(MOST_WORDS, (count + 63) / 64, mark_part_of_run, &run);
	return run.before & PERHAPS_KEPT ?: run.before;
}
