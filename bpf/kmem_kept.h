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

enum { BUCKET_SLOTS = 7, BUCKET_BITS = 17 };

struct bucket {
	__u64 addresses[BUCKET_SLOTS];
	__u64 overflowed;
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

static __always_inline void keep_object(__u64 address)
{
	struct bucket *bucket = bucket_of(address);
	if (!bucket)
		return;
	for (int slot = 0; slot < BUCKET_SLOTS; slot++) {
		if (!bucket->addresses[slot] &&
		    !__sync_val_compare_and_swap(&bucket->addresses[slot], 0, address))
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
			bucket->addresses[slot] = 0;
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
	__u64 before; /* enum kept */
};

static long mark_page_word(__u32 index, struct page_run *run)
{
	__u64 place = run->frame / 64 + index;
	__u32 key = place;
	__u64 *word = key == place ? bpf_map_lookup_elem(&kept_pages, &key) : 0;
	if (!word) {
		run->before = PERHAPS_KEPT;
		return 1;
	}
	__u64 mask = run->count >= 64 ? ~0ULL : ((1ULL << run->count) - 1) << run->frame % 64;
	if (*word & mask)
		run->before = KEPT;
	if (run->keep)
		__sync_fetch_and_or(word, mask);
	else if (*word & mask)
		__sync_fetch_and_and(word, ~mask);
	return 0;
}

/* Keeps or drops the pages, and tells whether any of them was kept before. */
static __always_inline enum kept mark_pages(__u64 frame, __u64 count, bool keep)
{
	struct page_run run = { frame, count, keep, NOT_KEPT };
	bpf_loop((count + 63) / 64, mark_page_word, &run, 0);
	return run.before;
}
