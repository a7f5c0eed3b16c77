/* Finds every block of glibc's allocator in a snapshot, with no symbols. */
#pragma once

#include "recorder/sources/scan/snapshot/snapshot.h"

struct glibc_clues {
	/* The writable segments of libc, or of the program if that is static. */
	const span_list *data;
	/* Of the threads that were stopped. */
	const uint64_t *thread_pointers;
	size_t thread_count;
};

struct glibc_heap {
	/* What malloc has handed out and not got back, by address, each with its usable size. */
	span_list blocks;
	/*
	 * The set of all the allocator's memory, which is no root: its heaps with the blocks in
	 * them, its mapped chunks, and its variables that point into those.
	 */
	span_list memory;
	/* In bins, fastbins and threads' caches, and each arena's top: */
	uint64_t free_chunks;
	uint64_t free_bytes;
	uint64_t resident_free_bytes; /* those that the snapshot has */
};

void glibc_heap_deinit(struct glibc_heap *heap);

/*
 * `heap` starts zeroed, and stays empty if the allocator was never used. The error number is EAGAIN
 * if the heap is inconsistent, as it is while a thread is in the middle of malloc, and ENOENT if no
 * arena is found. An arena that is locked counts as inconsistent, but a process with one thread
 * takes no locks, so it should not be stopped within malloc.
 *
 * After an error `heap` has no blocks. It may run on any thread.
 */
MUST_CHECK struct error *glibc_heap_walk(const struct snapshot *snapshot,
					 const struct glibc_clues *clues, struct glibc_heap *heap);

/* The usable size of a block in an arena for which that many bytes were asked. */
uint64_t glibc_usable_size(uint64_t asked);
