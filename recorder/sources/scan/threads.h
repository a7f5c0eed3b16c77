/* Finds the stacks and the thread-local storage of a process's threads, from their descriptors. */
#pragma once

#include "recorder/sources/scan/subject.h"

struct thread_memory {
	struct span stack; /* empty if it is not known */
	struct span dead; /* the part of the stack that no frame uses */
	struct span storage; /* the thread-local variables and the descriptor */
};

struct thread_memory thread_memory_find(const struct subject *subject,
					const struct subject_thread *thread);

/*
 * Appends the thread's storage for libraries that were loaded later, and perhaps more. musl takes
 * that from its heap by a call that no recording sees.
 */
MUST_CHECK struct error *thread_add_later_storage(const struct subject *subject,
						  const struct subject_thread *thread,
						  span_list *spans);

/*
 * A finished thread's stack stays until the thread is joined, and glibc then keeps it for reuse,
 * with every stale pointer in it. This searches a span for those. It adds what no longer holds
 * anything to `dead`, and each one's thread pointer to `pointers`.
 */
MUST_CHECK struct error *threads_find_finished(const struct subject *subject, struct span span,
					       span_list *dead, word_list *pointers);

/* The block of a thread's table of thread-local storage, which its descriptor points into. */
uint64_t thread_table_block(const struct subject *subject, uint64_t pointer);
