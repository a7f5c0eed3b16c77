/*
 * The unwinder's step for x86-64: from one frame's registers to its caller's.
 *
 * BPF programs, the recorder and the agent all walk with this function, each with its own
 * way to find rules and read the stack. It therefore needs nothing but the kernel's integer types.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

enum unwind_kind {
	UNWIND_UNKNOWN, /* the stack is cut here */
	UNWIND_OUTERMOST,
	UNWIND_OFFSET, /* CFA = base + offset */
	UNWIND_INDIRECT, /* CFA = *(base + offset) + 8, as hand-written code realigns */
	UNWIND_REALIGNED, /* CFA = *(base + offset), as gcc does; slots count from fp */
	UNWIND_SIGNAL, /* the stack pointer is at a ucontext */
	UNWIND_FRAME_POINTER, /* like UNWIND_OFFSET, but the stack is whole where fp is 0 */
};

enum unwind_base { UNWIND_BASE_SP, UNWIND_BASE_FP, UNWIND_BASE_BX };

enum { UNWIND_SLOT_LOST = 126, UNWIND_SLOT_UNCHANGED = 127 };

/* The CFA is the caller's stack pointer. The return address lies this many words from it. */
enum { UNWIND_RETURN_SLOT = -1 };

/* One row of the CFI table, as far as a step needs it. */
struct unwind_rule {
	__s32 offset;
	__u8 kind;
	__u8 base;
	/* Where the caller's registers are saved, in words from the CFA. */
	__s8 fp_slot;
	__s8 bx_slot;
};

struct unwind_registers {
	__u64 ip; /* within the instruction: for a caller, its return address less one */
	__u64 sp;
	__u64 fp; /* rbp */
	__u64 bx; /* the CFA of the dynamic loader's lazy-binding stub is based on rbx */
};

/* The mask of those four registers, as perf numbers them. */
enum { UNWIND_PERF_REGISTERS = 1 << 8 | 1 << 7 | 1 << 6 | 1 << 1 };

enum unwind_result { UNWIND_MORE, UNWIND_WHOLE, UNWIND_CUT };

typedef bool unwind_read_word(void *stack, __u64 address, __u64 *value);

#define UNWIND_INLINE static inline __attribute__((always_inline))

/* Whether the step finds the CFA from sp or fp alone, reading no memory for it. */
UNWIND_INLINE bool unwind_rule_is_simple(struct unwind_rule rule)
{
	return rule.kind == UNWIND_OFFSET && rule.base != UNWIND_BASE_BX;
}

UNWIND_INLINE enum unwind_result unwind_signal_frame(struct unwind_registers *registers,
						     unwind_read_word *read, void *stack)
{
	enum { UCONTEXT_BP = 120, UCONTEXT_BX = 128, UCONTEXT_SP = 160, UCONTEXT_IP = 168 };

	__u64 context = registers->sp;
	return read(stack, context + UCONTEXT_BP, &registers->fp) &&
			       read(stack, context + UCONTEXT_BX, &registers->bx) &&
			       read(stack, context + UCONTEXT_SP, &registers->sp) &&
			       read(stack, context + UCONTEXT_IP, &registers->ip)
		       ? UNWIND_MORE
		       : UNWIND_CUT;
}

UNWIND_INLINE void unwind_restore(__u64 *value, int slot, __u64 origin, __u64 sp,
				  unwind_read_word *read, void *stack)
{
	/* CFI still names a slot after the epilogue has popped it, when it lies below sp. */
	__u64 address = origin + slot * 8;
	if (slot == UNWIND_SLOT_UNCHANGED || (slot != UNWIND_SLOT_LOST && address < sp))
		return;
	if (slot == UNWIND_SLOT_LOST || !read(stack, address, value))
		*value = 0;
}

UNWIND_INLINE enum unwind_result unwind_step(struct unwind_rule rule,
					     struct unwind_registers *registers,
					     unwind_read_word *read, void *stack)
{
	if (rule.kind == UNWIND_UNKNOWN)
		return UNWIND_CUT;
	if (rule.kind == UNWIND_OUTERMOST || (rule.kind == UNWIND_FRAME_POINTER && !registers->fp))
		return UNWIND_WHOLE;
	if (rule.kind == UNWIND_SIGNAL)
		return unwind_signal_frame(registers, read, stack);

	__u64 sp = registers->sp;
	__u64 cfa = sp;
	if (rule.base != UNWIND_BASE_SP)
		cfa = rule.base == UNWIND_BASE_FP ? registers->fp : registers->bx;
	cfa += rule.offset;
	if (rule.kind == UNWIND_INDIRECT || rule.kind == UNWIND_REALIGNED) {
		if (cfa < sp || !read(stack, cfa, &cfa))
			return UNWIND_CUT;
		cfa += rule.kind == UNWIND_INDIRECT ? 8 : 0;
	}
	if (cfa <= sp)
		return UNWIND_CUT;

	/* Words are read in their usual order on the stack, so a reader's window only moves up. */
	__u64 origin = rule.kind == UNWIND_REALIGNED ? registers->fp : cfa;
	unwind_restore(&registers->bx, rule.bx_slot, origin, sp, read, stack);
	unwind_restore(&registers->fp, rule.fp_slot, origin, sp, read, stack);
	__u64 return_address;
	if (!read(stack, cfa + UNWIND_RETURN_SLOT * 8LL, &return_address) || !return_address)
		return UNWIND_CUT;
	registers->ip = return_address - 1;
	registers->sp = cfa;
	return UNWIND_MORE;
}
