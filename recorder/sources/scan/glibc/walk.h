/*
 * What the steps of a walk share, and the terms of glibc's allocator on 64-bit machines.
 *
 * A *chunk* is two words of header and then a block. The first word belongs to the previous chunk,
 * which keeps its size there while it is in a bin. The second is the size, with flags in its low
 * bits. An *arena* has chunks that follow each other in one or more *segments*, the newest of which
 * ends in the free *top* chunk and the others in *fenceposts*. A free chunk is in one of its
 * arena's *bins*, or else is *cached* in a fastbin or a thread's cache, where it still looks used.
 */
#pragma once

#include "recorder/sources/scan/glibc/heap.h"

enum {
	WORD = 8,
	CHUNK_ALIGNMENT = 16,
	CHUNK_HEADER = 16,
	SMALLEST_CHUNK = 32,
};

enum chunk_flag {
	PREVIOUS_IS_USED = 1,
	CHUNK_IS_MAPPED = 2,
	CHUNK_IS_OF_OTHER_ARENA = 4, /* than the main one */
	CHUNK_FLAGS = 7,
};

/* The members of an arena, counted from `top`, since versions differ only in what precedes that. */
enum {
	BIN_COUNT = 127, /* each is like a chunk, 16 bytes after the last, and the first is at 0 */
	ARENA_NEXT = 2064,
	ARENA_SYSTEM_BYTES = 2088,
	ARENA_END = 2104,
};

struct arena {
	uint64_t address;
	uint64_t top;
	uint64_t system_bytes; /* what it has taken from the kernel */
	bool is_main;
	bool is_contiguous; /* all its memory came from sbrk */
};

/* From the allocator's variable `mp_`. */
struct parameters {
	uint64_t first_break; /* where the main arena's memory begins, or 0 */
	uint64_t mapped_count;
	uint64_t mapped_bytes;
	uint64_t huge_page_size; /* 0 unless the tunable asks for hugetlbfs */
	uint64_t cache_limit; /* on the length of each list in a thread's cache */
	bool has_thread_caches;
};

struct segment {
	/* Without the top chunk and fenceposts. If it is mapped, one chunk up to its block's end.
	 */
	struct span chunks;
	bool is_mapped;
	uint64_t first_bit; /* in `cached` */
};

enum linking { LINKING_UNKNOWN, LINKING_PLAIN, LINKING_SAFE };

struct walk {
	struct snapshot_reader reader;
	const struct glibc_clues *clues;
	struct glibc_heap *heap;
	uint64_t page_size;
	span_list mapped; /* the set of all the target's addresses */

	uint64_t top_offset; /* within an arena */
	VECTOR(struct arena) arenas; /* the main one first, and none if malloc was never called */
	struct parameters parameters;

	VECTOR(struct segment) segments;
	uint64_t link_balance; /* see glibc_link_balance */
	uint64_t used_count; /* of the chunks that look used */
	VECTOR(uint64_t) cache_sized; /* those of them that are as large as a thread's cache */

	enum linking linking; /* of cached chunks */
	uint64_t *cached; /* a bit for each place where a chunk may start, set if it is no block */
	uint64_t cached_count;
};

static inline uint64_t round_down(uint64_t value, uint64_t unit)
{
	return value - value % unit;
}

static inline uint64_t walk_word(struct walk *walk, uint64_t address)
{
	return snapshot_word(&walk->reader, address);
}

/* It only helps if the address is in the run that was last read, but any address is safe. */
static ALWAYS_INLINE void walk_prefetch(const struct walk *walk, uint64_t address)
{
	__builtin_prefetch(
		(const void *)((uintptr_t)walk->reader.copy + (address - walk->reader.run.start)));
}

static inline uint64_t chunk_size(struct walk *walk, uint64_t chunk)
{
	return walk_word(walk, chunk + WORD) & ~(uint64_t)CHUNK_FLAGS;
}

/* 2.43 dropped them. */
static inline bool has_fastbins(const struct walk *walk)
{
	return walk->top_offset > WORD;
}

static inline uint64_t cached_bit(const struct segment *segment, uint64_t chunk)
{
	return segment->first_bit + (chunk - segment->chunks.start) / CHUNK_ALIGNMENT;
}

static inline bool is_cached(const struct walk *walk, uint64_t bit)
{
	return walk->cached[bit / 64] >> (bit % 64) & 1;
}

/* The error for a heap that does not add up. */
ERROR_RESULT struct error *glibc_inconsistent(const char *reason);

/* How far the target's memory goes on from the address without a hole. */
uint64_t glibc_mapped_end(const struct walk *walk, uint64_t address);

/* Lists the copied pages that the allocator may have mapped and that are not yet in `memory`. */
MUST_CHECK struct error *glibc_list_unclaimed(struct walk *walk, span_list *pages);

void glibc_count_free(struct walk *walk, uint64_t chunk, uint64_t size);

/* The steps, in their order. */
MUST_CHECK struct error *glibc_find_arenas(struct walk *walk);
MUST_CHECK struct error *glibc_find_parameters(struct walk *walk);
MUST_CHECK struct error *glibc_find_segments(struct walk *walk);
MUST_CHECK struct error *glibc_find_mapped_chunks(struct walk *walk);
MUST_CHECK struct error *glibc_index_segments(struct walk *walk);
MUST_CHECK struct error *glibc_mark_thread_caches(struct walk *walk);
MUST_CHECK struct error *glibc_mark_fastbins(struct walk *walk);
MUST_CHECK struct error *glibc_list_blocks(struct walk *walk);
