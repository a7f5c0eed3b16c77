/*
 * Stands in for thread-local storage: a table of threads, found by their thread pointers.
 *
 * Nothing tells the agent that a thread has exited. A C library gives its descriptor to the next
 * thread, so an entry counts only while the descriptor has the same id. Each new thread also looks
 * whether a few of the others still exist.
 */
#pragma once

#include "recorder/agent/calls/nesting.h"
#include "recorder/agent/injected/host.h"

struct known_thread {
	alignas(64) struct thread_mark mark;
	int32_t tid_offset; /* from its pointer, or 0 if the id was not found in its descriptor */
	bool has_own_id; /* A child of vfork or clone finds its parent's in the descriptor. */
	struct caller caller;
};

extern HIDDEN struct known_thread known_threads[FIRST_THREADS];

static ALWAYS_INLINE uint32_t hash_of_thread(uintptr_t pointer)
{
	return pointer * 0x9e3779b97f4a7c15 >> 40;
}

/* A free entry has a pointer of 0. So has a task that clone has given zeros for a descriptor. */
static ALWAYS_INLINE bool is_own_entry(const struct known_thread *thread, uintptr_t pointer)
{
	return pointer && thread->mark.pointer == pointer &&
	       (*(const uint32_t *)(pointer + thread->tid_offset) == thread->mark.tid ||
		!thread->tid_offset);
}

/* The calling thread's entry if it is in the first place that it could be, or NULL. */
static ALWAYS_INLINE struct known_thread *thread_at_hand(void)
{
	uintptr_t pointer = read_thread_pointer();
	struct known_thread *thread = &known_threads[hash_of_thread(pointer) % FIRST_THREADS];
	return LIKELY(is_own_entry(thread, pointer)) ? thread : NULL;
}

/* The calling thread's entry, or NULL if it has none yet. */
struct known_thread *threads_find(void);

/*
 * The recorder takes the agent's memory away only while all threads are stopped and none has
 * entered. So whatever is checked after this stays true until thread_leave.
 */
static ALWAYS_INLINE void thread_enter(struct known_thread *thread)
{
	thread->mark.depth++;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

/* A fork in between has zeroed the entry. */
static ALWAYS_INLINE void thread_leave(struct known_thread *thread)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	thread->mark.depth -= thread->mark.depth != 0;
}

/*
 * Finds or makes the calling thread's entry, and enters it. NULL if the table has no room, or the
 * thread has no descriptor, like the one by which Chromium changes its root.
 */
struct known_thread *threads_enter(void);

/* Leaves the call that an exception is passing through. */
void threads_abandon_call(void);
