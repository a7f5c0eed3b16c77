/*
 * Finds the goroutine that a thread works for, with no knowledge of the program or of its version
 * of Go. It goes by pointers that lead to each other, in the runtime's `g` and `m`.
 */
#pragma once

#include "common/unwind/step.h"

/* `m` starts with `g0`, which has the thread's own stack. `curg` is among the next words. */
enum { GO_MACHINE_WORDS = 32 };

/* One of the GO_THREAD_WORDS places where the current `g` may be. */
UNWIND_INLINE __u64 go_thread_word(__u64 thread_pointer, __u64 index)
{
	return thread_pointer + (GO_FIRST_THREAD_WORD + index) * 8;
}

/* Returns 0 unless the word can be read. */
UNWIND_INLINE __u64 go_member(__u64 object, __u64 offset, unwind_read_word *read, void *memory)
{
	enum { LOWEST_ADDRESS = 1 << 16, ADDRESS_BITS = 48 };

	__u64 value;
	return object >= LOWEST_ADDRESS && !(object >> ADDRESS_BITS) &&
			       read(memory, object + offset, &value)
		       ? value
		       : 0;
}

/* The `m` of what may be a `g`, or 0. */
UNWIND_INLINE __u64 go_machine_of(__u64 current, unwind_read_word *read, void *memory)
{
	__u64 machine = go_member(current, GOROUTINE_MACHINE, read, memory);
	__u64 g0 = go_member(machine, 0, read, memory);
	return go_member(g0, GOROUTINE_MACHINE, read, memory) == machine ? machine : 0;
}

/*
 * The goroutine that this word of the `m` points to, or 0. The `g` for signals has never been
 * suspended, so it does not point to itself.
 */
UNWIND_INLINE __u64 go_goroutine_at(__u64 machine, __u64 index, unwind_read_word *read,
				    void *memory)
{
	__u64 found = go_member(machine, index * 8, read, memory);
	return go_member(found, GOROUTINE_MACHINE, read, memory) == machine &&
			       go_member(found, GOROUTINE_SELF, read, memory) == found &&
			       go_member(machine, 0, read, memory) != found
		       ? found
		       : 0;
}
