/* The unwinder's step for arm64. common/unwind/step.h says what each part is for. */
#pragma once

#include "common/unwind/step_types.h"

/* The registers x0 to x30, sp and pc, in the order of a ucontext, of perf and of DWARF. */
enum unwind_base {
	UNWIND_BASE_X19 = 19,
	UNWIND_BASE_G = 28, /* Go's current `g` */
	UNWIND_BASE_FP,
	UNWIND_BASE_LR,
	UNWIND_BASE_SP,
	UNWIND_BASE_IP,
	UNWIND_REGISTER_COUNT
};

#define UNWIND_PERF_REGISTERS ((1ULL << UNWIND_REGISTER_COUNT) - 1)

/* So many keep their values over a call, counting sp and the return address. */
enum { CALL_FRAME_REGISTERS = 13 };

enum { UNWIND_SLOT_LOST = 0x7ffe, UNWIND_SLOT_UNCHANGED = 0x7fff };

/* The ABI has no red zone, but Go saves the frame pointer just below the stack pointer. */
enum { UNWIND_RED_ZONE = 16 };

enum { UNWIND_OFFSET_BITS = 22 };

/* One row of the CFI table, as far as a step needs it. */
struct unwind_rule {
	__s32 offset : UNWIND_OFFSET_BITS;
	__u32 kind : 4;
	__u32 base : 5;
	/* The frame may reach above what the rule takes for its CFA, as it can above a frame
	 * record. */
	__u32 is_open_ended : 1;
	/* Where the caller's registers are saved, in words from the CFA. */
	__s16 fp_slot;
	__s16 return_slot; /* UNWIND_SLOT_UNCHANGED while the address is only in the link register
			    */
};

/* In place of the link register, which is unknown then too: the callee's rule was open-ended. */
enum { UNWIND_SP_IS_TOO_LOW = 1 };

struct unwind_registers {
	__u64 ip; /* within the instruction: for a caller, its return address less one */
	__u64 sp;
	__u64 fp; /* x29 */
	__u64 lr; /* x30 where the code was interrupted, and 0 where it has made a call */
};

/* What only a few rules need. Whatever is unknown is 0. */
struct unwind_thread {
	/* As they were where the thread was interrupted, or at the last signal frame passed. */
	__u64 registers[UNWIND_REGISTER_COUNT];
	__u64 goroutine; /* the one that the thread works for; only UNWIND_GO_SYSTEM needs it */
};

/* A walk reads so much of Go's `g`. With cgo, the current `g` is also above the thread pointer. */
enum { GOROUTINE_KNOWN_SIZE = 112, GO_FIRST_THREAD_WORD = 2 };

/* A pthread_t points at the thread's descriptor, which ends at the thread pointer. */
enum { MOST_BELOW_THREAD_POINTER = 4096 };

#ifdef __bpf__
static __u64 unwind_code_address(__u64 word);
#else
/* Only the CPU knows which bits a signature takes. One that signs nothing takes this for a nop. */
UNWIND_INLINE __u64 unwind_code_address(__u64 word)
{
	register __u64 link __asm__("x30") = word;
	__asm__("hint 7 // xpaclri" : "+r"(link));
	return link;
}
#endif

UNWIND_INLINE int unwind_return_slot(struct unwind_rule rule)
{
	return rule.return_slot;
}

UNWIND_INLINE __u64 unwind_current_g(const struct unwind_thread *thread)
{
	return thread->registers[UNWIND_BASE_G];
}

/* Whether the step finds the CFA from sp or fp alone, and the return address on the stack. */
UNWIND_INLINE bool unwind_rule_is_simple(struct unwind_rule rule)
{
	return (rule.kind == UNWIND_OFFSET || rule.kind == UNWIND_GUESS) && rule.return_slot < 0;
}

UNWIND_INLINE bool unwind_needs_exact_step(struct unwind_rule rule,
					   const struct unwind_registers *registers
					   __attribute__((unused)))
{
	return rule.kind == UNWIND_EXACT;
}

/* The kernel's frame for a signal is a siginfo and then a ucontext. These count from its start. */
enum { UCONTEXT_STACK_START = 128 + 16, UCONTEXT_STACK_SIZE = 128 + 32 };
enum { UCONTEXT_REGISTERS = 128 + 184, UCONTEXT_SP = UCONTEXT_REGISTERS + UNWIND_BASE_SP * 8 };

UNWIND_INLINE enum unwind_result unwind_signal_frame(struct unwind_registers *registers,
						     unwind_read_word *read, void *stack)
{
	__u64 saved = registers->sp + UCONTEXT_REGISTERS;
	return read(stack, saved + UNWIND_BASE_FP * 8ULL, &registers->fp) &&
			       read(stack, saved + UNWIND_BASE_LR * 8ULL, &registers->lr) &&
			       read(stack, saved + UNWIND_BASE_SP * 8ULL, &registers->sp) &&
			       read(stack, saved + UNWIND_BASE_IP * 8ULL, &registers->ip)
		       ? UNWIND_MORE
		       : UNWIND_CUT;
}

/* Moves to the caller whose stack pointer is `cfa`. The frame lies between that and `floor`. */
UNWIND_INLINE enum unwind_result unwind_leave(struct unwind_rule rule, __u64 cfa, __u64 floor,
					      struct unwind_registers *registers,
					      unwind_read_word *read, void *stack)
{
	/* Only code that was interrupted can have no frame, so a walk cannot go round in circles.
	 */
	bool is_in_link = rule.return_slot == UNWIND_SLOT_UNCHANGED;
	if (cfa < floor + !is_in_link)
		return UNWIND_CUT;
	if (rule.fp_slot != UNWIND_SLOT_UNCHANGED &&
	    (rule.fp_slot == UNWIND_SLOT_LOST ||
	     !read(stack, cfa + rule.fp_slot * 8LL, &registers->fp)))
		registers->fp = 0;
	__u64 address = registers->lr;
	if (!is_in_link && !read(stack, cfa + rule.return_slot * 8LL, &address))
		return UNWIND_CUT;
	address = unwind_code_address(address);
	if (address <= UNWIND_SP_IS_TOO_LOW)
		return UNWIND_CUT;
	registers->ip = address - 1;
	registers->sp = cfa;
	registers->lr = rule.is_open_ended ? UNWIND_SP_IS_TOO_LOW : 0;
	return UNWIND_MORE;
}

/*
 * Compilers base the CFA on sp even where they keep a frame record. If sp is only a lower bound,
 * the record tells the CFA instead, unless fp is too far off to point at it.
 */
UNWIND_INLINE __u64 unwind_base_plus_offset(struct unwind_rule rule,
					    const struct unwind_registers *registers)
{
	enum { LARGEST_OPEN_END = 1 << 20 };

	if (rule.base == UNWIND_BASE_FP)
		return registers->fp + rule.offset;
	__u64 cfa = registers->sp + rule.offset;
	__u64 by_record = registers->fp - rule.fp_slot * 8LL;
	return registers->lr == UNWIND_SP_IS_TOO_LOW && rule.fp_slot + 1 == rule.return_slot &&
			       by_record - cfa < LARGEST_OPEN_END
		       ? by_record
		       : cfa;
}

/* The step for a rule that is simple. */
UNWIND_INLINE enum unwind_result unwind_simple_step(struct unwind_rule rule,
						    struct unwind_registers *registers,
						    unwind_read_word *read, void *stack)
{
	return unwind_leave(rule, unwind_base_plus_offset(rule, registers), registers->sp,
			    registers, read, stack);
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
	return unwind_simple_step(rule, registers, read, stack);
}

/*
 * A function has gone over to the thread's own stack, and has saved the goroutine's stack pointer.
 * systemstack has a frame of `offset` bytes there, which this finds the start of.
 */
UNWIND_INLINE __u64 unwind_go_system(__u64 goroutine, __u64 sp, unwind_read_word *read, void *stack)
{
	__u64 start;
	__u64 end;
	__u64 saved;
	if (!goroutine || !read(stack, goroutine + GOROUTINE_STACK_START, &start) ||
	    !read(stack, goroutine + GOROUTINE_STACK_END, &end) ||
	    !read(stack, goroutine + GOROUTINE_SAVED_SP, &saved))
		return 0;
	if (sp - start < end - start)
		return sp;
	return saved - start < end - start ? saved : 0;
}

/*
 * morestack has no frame, and nor has its caller yet. The goroutine has both return addresses: the
 * second is in its word `return_slot`.
 */
UNWIND_INLINE enum unwind_result unwind_go_growth(struct unwind_rule rule, __u64 goroutine,
						  struct unwind_registers *registers,
						  unwind_read_word *read, void *stack)
{
	/* The runtime has put the goroutine aside, and has gone on to look for another. */
	if (!goroutine)
		return UNWIND_WHOLE;
	registers->sp = unwind_go_system(goroutine, registers->sp, read, stack);
	return registers->sp && read(stack, goroutine + GOROUTINE_SAVED_IP, &registers->ip) &&
			       read(stack, goroutine + rule.return_slot * 8LL, &registers->lr) &&
			       registers->ip--
		       ? UNWIND_MORE
		       : UNWIND_CUT;
}

/* The step for the kinds after UNWIND_SIGNAL. */
UNWIND_INLINE enum unwind_result unwind_special_step(struct unwind_rule rule,
						     struct unwind_registers *registers,
						     const struct unwind_thread *thread,
						     unwind_read_word *read, void *stack)
{
	__u64 floor = registers->sp;
	switch (rule.kind) {
	case UNWIND_INTERRUPT:
		break;
	case UNWIND_OTHER_STACK:
		floor = rule.base == UNWIND_BASE_FP ? registers->fp : thread->registers[rule.base];
		break;
	case UNWIND_GO_CALL:
		floor = unwind_go_call(floor, floor + 8, read, stack);
		break;
	case UNWIND_GO_SYSTEM:
		if (!rule.offset)
			return unwind_go_growth(rule, thread->goroutine, registers, read, stack);
		floor = unwind_go_system(thread->goroutine, floor, read, stack);
		break;
	default:
		return UNWIND_CUT;
	}
	if (!floor || unwind_leave(rule, floor + rule.offset, floor, registers, read, stack))
		return UNWIND_CUT;
	/* Go's runtime has pushed the link register of the code that it interrupted. */
	if (rule.kind == UNWIND_INTERRUPT) {
		read(stack, registers->sp, &registers->lr);
		registers->sp += 16;
		registers->ip++;
	}
	return UNWIND_MORE;
}
