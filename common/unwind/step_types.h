/* What the steps of all architectures have in common. Others include step.h. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#define UNWIND_INLINE static inline __attribute__((always_inline))

/* An architecture uses those that its code needs. */
enum unwind_kind {
	UNWIND_UNKNOWN, /* the stack is cut here */
	UNWIND_OUTERMOST,
	UNWIND_OFFSET, /* CFA = base + offset, for a base that a step follows */
	UNWIND_GUESS, /* the same, for code in a file that has no unwind data for it */
	UNWIND_FRAME_POINTER, /* like UNWIND_OFFSET, but the stack is whole where fp is 0 */
	UNWIND_INDIRECT, /* CFA = *(base + offset) + 8 * extra, as hand-written code realigns */
	UNWIND_REALIGNED, /* CFA = *(base + offset), as gcc does; slots count from fp */
	UNWIND_SIGNAL, /* the stack pointer is at the kernel's frame for a signal */

	/* From here on, a step takes unwind_step_in_thread. */
	UNWIND_REGISTER, /* CFA = base + offset, for a register that callees need not save */
	UNWIND_INDEXED, /* CFA = *(base + offset + 8 * the register `extra`) + 8 */
	UNWIND_INTERRUPT, /* like UNWIND_OFFSET, but the caller was interrupted and made no call */
	UNWIND_OTHER_STACK, /* CFA = base + offset, for any base, and it may be on any stack */
	UNWIND_GO_CALL, /* a goroutine calls C: see unwind_go_call */
	UNWIND_GO_SYSTEM, /* Go's runtime works for a goroutine: see unwind_go_system */
	UNWIND_EXACT, /* the row does not fit in a rule, so the step takes exact_step.h */
};

enum unwind_result { UNWIND_MORE, UNWIND_WHOLE, UNWIND_CUT };

typedef bool unwind_read_word(void *stack, __u64 address, __u64 *value);

/* Offsets in Go's `g`, which are the same from Go 1.18 to 1.26. */
enum {
	GOROUTINE_STACK_START = 0,
	GOROUTINE_STACK_END = 8,
	GOROUTINE_MACHINE = 48,
	GOROUTINE_SAVED_SP = 56,
	GOROUTINE_SAVED_IP = 64,
	GOROUTINE_SELF = 72,
};

/* The current `g` is a thread-local variable, among any that the program's C code has. */
enum { GO_THREAD_WORDS = 64 };

/*
 * asmcgocall keeps the goroutine on the stack, and beside it how far its own stack pointer was from
 * the end of the goroutine's stack, which a callback may move. Without a goroutine, that depth is
 * the stack pointer itself. Returns that stack pointer, or 0.
 */
UNWIND_INLINE __u64 unwind_go_call(__u64 place_of_goroutine, __u64 place_of_depth,
				   unwind_read_word *read, void *stack)
{
	__u64 depth;
	__u64 goroutine;
	if (!read(stack, place_of_depth, &depth) || !read(stack, place_of_goroutine, &goroutine))
		return 0;
	if (!goroutine)
		return depth;
	__u64 end;
	return read(stack, goroutine + GOROUTINE_STACK_END, &end) ? end - depth : 0;
}
