/* The unwinder's step for x86-64. common/unwind/step.h says what each part is for. */
#pragma once

#include "common/unwind/step_types.h"

/* The registers, in the order of a ucontext. */
enum unwind_base {
	UNWIND_BASE_R8,
	UNWIND_BASE_R9,
	UNWIND_BASE_R10,
	UNWIND_BASE_R11,
	UNWIND_BASE_R12,
	UNWIND_BASE_R13,
	UNWIND_BASE_R14,
	UNWIND_BASE_R15,
	UNWIND_BASE_DI,
	UNWIND_BASE_SI,
	UNWIND_BASE_FP,
	UNWIND_BASE_BX,
	UNWIND_BASE_DX,
	UNWIND_BASE_AX,
	UNWIND_BASE_CX,
	UNWIND_BASE_SP,
	UNWIND_BASE_IP,
	UNWIND_REGISTER_COUNT
};

enum { UNWIND_SLOT_LOST = 126, UNWIND_SLOT_UNCHANGED = 127 };

/* The CFA is the caller's stack pointer. The return address lies this many words from it. */
enum { UNWIND_RETURN_SLOT = -1 };

/* A function may keep data in so many bytes below the stack pointer. */
enum { UNWIND_RED_ZONE = 128 };

/* One row of the CFI table, as far as a step needs it. */
struct unwind_rule {
	__s32 offset;
	__u8 kind;
	__u8 base : 4;
	__u8 extra : 4;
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

/* What only a few rules need. Whatever is unknown is 0. */
struct unwind_thread {
	/* As they were where the thread was interrupted, or at the last signal frame passed. */
	__u64 registers[UNWIND_REGISTER_COUNT];
	__u64 goroutine; /* the one that the thread works for; only UNWIND_GO_SYSTEM needs it */
};

/* The mask of all those registers, as perf numbers them. */
#define UNWIND_PERF_REGISTERS (0xffULL << 16 | 0x1ff)

/* So many keep their values over a call, counting sp and the return address. */
enum { CALL_FRAME_REGISTERS = 8 };

/* A walk reads so much of Go's `g`. The current `g` lies this many words from the thread pointer.
 */
enum { GOROUTINE_KNOWN_SIZE = 80, GO_FIRST_THREAD_WORD = -GO_THREAD_WORDS };

/* A pthread_t is the thread pointer itself. */
enum { MOST_BELOW_THREAD_POINTER = 0 };

UNWIND_INLINE __u64 unwind_code_address(__u64 word)
{
	return word;
}

UNWIND_INLINE int unwind_return_slot(struct unwind_rule rule __attribute__((unused)))
{
	return UNWIND_RETURN_SLOT;
}

/* Go keeps it in r14 only within its own calling convention. */
UNWIND_INLINE __u64 unwind_current_g(const struct unwind_thread *thread __attribute__((unused)))
{
	return 0;
}

/* Whether the step finds the CFA from sp or fp alone, reading no memory for it. */
UNWIND_INLINE bool unwind_rule_is_simple(struct unwind_rule rule)
{
	return (rule.kind == UNWIND_OFFSET || rule.kind == UNWIND_GUESS) &&
	       rule.base != UNWIND_BASE_BX;
}

/* Walks do not always know bx, and then give it as 0. */
UNWIND_INLINE bool unwind_needs_exact_step(struct unwind_rule rule,
					   const struct unwind_registers *registers)
{
	return rule.kind == UNWIND_EXACT ||
	       (rule.kind == UNWIND_OFFSET && rule.base == UNWIND_BASE_BX && !registers->bx);
}

/* Offsets in a ucontext. */
enum { UCONTEXT_STACK_START = 16, UCONTEXT_STACK_SIZE = 32, UCONTEXT_REGISTERS = 40 };
enum { UCONTEXT_SP = UCONTEXT_REGISTERS + UNWIND_BASE_SP * 8 };

UNWIND_INLINE enum unwind_result unwind_signal_frame(struct unwind_registers *registers,
						     unwind_read_word *read, void *stack)
{
	__u64 saved = registers->sp + UCONTEXT_REGISTERS;
	return read(stack, saved + UNWIND_BASE_FP * 8ULL, &registers->fp) &&
			       read(stack, saved + UNWIND_BASE_BX * 8ULL, &registers->bx) &&
			       read(stack, saved + UNWIND_BASE_SP * 8ULL, &registers->sp) &&
			       read(stack, saved + UNWIND_BASE_IP * 8ULL, &registers->ip)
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

/* Moves to the caller whose stack pointer is `cfa`. The frame lies between that and `floor`. */
UNWIND_INLINE enum unwind_result unwind_leave(struct unwind_rule rule, __u64 cfa, __u64 floor,
					      struct unwind_registers *registers,
					      unwind_read_word *read, void *stack)
{
	if (cfa <= floor)
		return UNWIND_CUT;
	/* Words are read in their usual order on the stack, so a reader's window only moves up. */
	__u64 origin = rule.kind == UNWIND_REALIGNED ? registers->fp : cfa;
	unwind_restore(&registers->bx, rule.bx_slot, origin, floor, read, stack);
	unwind_restore(&registers->fp, rule.fp_slot, origin, floor, read, stack);
	__u64 return_address;
	if (!read(stack, cfa + UNWIND_RETURN_SLOT * 8LL, &return_address) || !return_address)
		return UNWIND_CUT;
	registers->ip = return_address - 1;
	registers->sp = cfa;
	return UNWIND_MORE;
}

UNWIND_INLINE __u64 unwind_base_plus_offset(struct unwind_rule rule,
					    const struct unwind_registers *registers)
{
	__u64 base = registers->sp;
	if (rule.base != UNWIND_BASE_SP)
		base = rule.base == UNWIND_BASE_FP ? registers->fp : registers->bx;
	return base + rule.offset;
}

/* The step for a rule that is simple. */
UNWIND_INLINE enum unwind_result unwind_simple_step(struct unwind_rule rule,
						    struct unwind_registers *registers,
						    unwind_read_word *read, void *stack)
{
	__u64 base = rule.base == UNWIND_BASE_SP ? registers->sp : registers->fp;
	return unwind_leave(rule, base + rule.offset, registers->sp, registers, read, stack);
}

/* Cuts the stack at a rule that needs more than these registers. */
UNWIND_INLINE enum unwind_result unwind_step(struct unwind_rule rule,
					     struct unwind_registers *registers,
					     unwind_read_word *read, void *stack)
{
	if (rule.kind == UNWIND_UNKNOWN || rule.kind > UNWIND_SIGNAL)
		return UNWIND_CUT;
	if (rule.kind == UNWIND_OUTERMOST || (rule.kind == UNWIND_FRAME_POINTER && !registers->fp))
		return UNWIND_WHOLE;
	if (rule.kind == UNWIND_SIGNAL)
		return unwind_signal_frame(registers, read, stack);

	__u64 cfa = unwind_base_plus_offset(rule, registers);
	if (rule.kind == UNWIND_INDIRECT || rule.kind == UNWIND_REALIGNED) {
		if (cfa < registers->sp - UNWIND_RED_ZONE || !read(stack, cfa, &cfa))
			return UNWIND_CUT;
		cfa += rule.extra * 8ULL;
	}
	return unwind_leave(rule, cfa, registers->sp, registers, read, stack);
}

/*
 * A function without a frame has gone over to the thread's own stack. The goroutine's stack pointer
 * was saved `offset` bytes below that function's CFA. At 0, the return address was saved with it.
 */
UNWIND_INLINE enum unwind_result unwind_go_system(struct unwind_rule rule, __u64 goroutine,
						  struct unwind_registers *registers,
						  unwind_read_word *read, void *stack)
{
	/* The runtime has put the goroutine aside, and has gone on to look for another. */
	if (!goroutine)
		return rule.offset ? UNWIND_CUT : UNWIND_WHOLE;
	__u64 start;
	__u64 end;
	__u64 cfa;
	if (!read(stack, goroutine + GOROUTINE_STACK_START, &start) ||
	    !read(stack, goroutine + GOROUTINE_STACK_END, &end) ||
	    !read(stack, goroutine + GOROUTINE_SAVED_SP, &cfa))
		return UNWIND_CUT;
	bool has_switched = registers->sp - start >= end - start;
	cfa = has_switched ? cfa + rule.offset : registers->sp + 8;
	__u64 place = has_switched && !rule.offset ? goroutine + GOROUTINE_SAVED_IP : cfa - 8;
	__u64 return_address;
	if (cfa - start > end - start || !read(stack, place, &return_address))
		return UNWIND_CUT;
	registers->ip = return_address - 1;
	registers->sp = cfa;
	return UNWIND_MORE;
}

/* The step for the kinds after UNWIND_SIGNAL. */
UNWIND_INLINE enum unwind_result unwind_special_step(struct unwind_rule rule,
						     struct unwind_registers *registers,
						     const struct unwind_thread *thread,
						     unwind_read_word *read, void *stack)
{
	__u64 cfa = unwind_base_plus_offset(rule, registers);
	__u64 floor = registers->sp;
	switch (rule.kind) {
	case UNWIND_REGISTER:
		/* Such code calls only functions that leave the register alone. */
		cfa = thread->registers[rule.base] + rule.offset;
		break;
	case UNWIND_INDEXED:
		cfa += thread->registers[rule.extra] * 8;
		if (cfa < floor || !read(stack, cfa, &cfa))
			return UNWIND_CUT;
		cfa += 8;
		break;
	case UNWIND_INTERRUPT:
		break;
	case UNWIND_OTHER_STACK:
		floor = rule.base == UNWIND_BASE_FP ? registers->fp : thread->registers[rule.base];
		cfa = floor + rule.offset;
		break;
	case UNWIND_GO_CALL:
		/* The goroutine is at sp + 8 * extra, and the depth in the word below. */
		floor += rule.extra * 8ULL;
		floor = unwind_go_call(floor, floor - 8, read, stack);
		cfa = floor + rule.offset;
		break;
	case UNWIND_GO_SYSTEM:
		return unwind_go_system(rule, thread->goroutine, registers, read, stack);
	default:
		return UNWIND_CUT;
	}
	enum unwind_result result = unwind_leave(rule, cfa, floor, registers, read, stack);
	registers->ip += rule.kind == UNWIND_INTERRUPT;
	return result;
}
