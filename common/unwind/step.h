/*
 * The unwinder's rules, registers and step for the architecture that is being built for.
 *
 * An architecture supplies the files of arch/x86_64. Code outside arch/ may use:
 * - ip, sp and fp of struct unwind_registers, struct unwind_thread, and UNWIND_PERF_REGISTERS;
 * - kind, base and fp_slot of struct unwind_rule, with UNWIND_BASE_FP and UNWIND_SLOT_UNCHANGED;
 * - UNWIND_RETURN_SLOT, unwind_rule_is_simple, the steps, and all that this folder declares.
 *
 * The agent's walk assumes that each return address lies at UNWIND_RETURN_SLOT. A machine with a
 * link register needs that slot in the rule, for which the rule's one word has no room as it is.
 * A port also needs its part of bpf/registers.h and of recorder/agent/machine.h.
 */
#pragma once

#if defined(__x86_64__) || defined(REEL_ARCH_x86_64)
#include "common/unwind/arch/x86_64/step.h"
#else
#error "the recorder supports x86-64 only; configure with -DREEL_RECORDER=OFF"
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
