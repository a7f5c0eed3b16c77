/*
 * The unwinder's step: from one frame's registers to its caller's. BPF programs, the recorder and
 * the agent all walk with it, each with its own way to find rules and read the stack.
 *
 * An architecture's step.h supplies these, and needs nothing but the kernel's integer types:
 * - struct unwind_rule, one row of CFI in one word, with kind, base, offset and fp_slot. A slot is
 *   a number of words from the CFA, which is the caller's stack pointer, or UNWIND_SLOT_UNCHANGED;
 * - struct unwind_registers, with ip, sp and fp, and struct unwind_thread, with all general
 *   registers by enum unwind_base and by the mask UNWIND_PERF_REGISTERS;
 * - unwind_simple_step, unwind_step and unwind_special_step, for ever more kinds of rules, with
 *   unwind_rule_is_simple and unwind_needs_exact_step to choose by;
 * - unwind_return_slot, where a simple rule's frame has its return address, and
 *   unwind_code_address, which takes a signature off that word;
 * - UNWIND_RED_ZONE, and the UCONTEXT_ offsets from the stack pointer of UNWIND_SIGNAL;
 * - where Go keeps its current `g`, and how far a pthread_t lies below the thread pointer.
 * Its dwarf.h serves exact_step.c, and its rules.c and go_rules.c define what rules.h declares.
 */
#pragma once

#if defined(__x86_64__) || defined(REEL_ARCH_x86_64)
#include "common/unwind/arch/x86_64/step.h"
#define UNWIND_DWARF_HEADER "common/unwind/arch/x86_64/dwarf.h"
#elif defined(__aarch64__) || defined(REEL_ARCH_aarch64)
#include "common/unwind/arch/aarch64/step.h"
#define UNWIND_DWARF_HEADER "common/unwind/arch/aarch64/dwarf.h"
#else
#error "the recorder supports x86-64 and arm64; configure with -DREEL_RECORDER=OFF"
#endif

_Static_assert(sizeof(struct unwind_rule) == sizeof(__u64), "caches copy a rule as one word");
_Static_assert(UNWIND_MORE == 0, "a zeroed struct wire_stack stands for a walk that has not begun");

/* Deeper stacks are marked as cut. */
enum { UNWIND_MAX_FRAMES = 1024 };

/* In a list of frames, this bit marks an address from which the walk went on by a guess. */
#define UNWIND_GUESSED_FROM (1ULL << 63)

UNWIND_INLINE __u64 unwind_listed_address(__u64 address, struct unwind_rule rule)
{
	return rule.kind == UNWIND_GUESS ? address | UNWIND_GUESSED_FROM : address;
}

/* The step for every rule that needs no exact one. */
UNWIND_INLINE enum unwind_result unwind_step_in_thread(struct unwind_rule rule,
						       struct unwind_registers *registers,
						       struct unwind_thread *thread,
						       unwind_read_word *read, void *stack)
{
	if (rule.kind == UNWIND_SIGNAL) {
		__u64 saved = registers->sp + UCONTEXT_REGISTERS;
		for (__u64 index = 0; index < UNWIND_REGISTER_COUNT; index++)
			read(stack, saved + index * 8, &thread->registers[index]);
	}
	return rule.kind <= UNWIND_SIGNAL
		       ? unwind_step(rule, registers, read, stack)
		       : unwind_special_step(rule, registers, thread, read, stack);
}
