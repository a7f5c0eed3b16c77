/* Derives the unwinder's rules from .eh_frame. Nothing here allocates. */
#pragma once

#include "common/unwind/call_frame.h"
#include "common/unwind/step.h"

/* What deriving a rule needs, kept off the stack, of which a target may have little left. */
struct rule_workspace {
	struct fde fde;
	struct call_frame frame;
	struct call_frame_history history;
};

/*
 * The rule for an address in a module whose entry point is `entry`, or 0. Where no FDE covers the
 * address, that is mostly rule_by_frame_pointer.
 */
struct unwind_rule rule_from_eh_frame(const struct eh_frame *frames, uint64_t entry,
				      uint64_t address, struct rule_workspace *workspace);

/* The guess for code without CFI, such as a JIT's. */
struct unwind_rule rule_by_frame_pointer(void);

/* The rule at a function's first instruction, and so also in a linker's stub. */
struct unwind_rule rule_at_entry(void);

/* Whether the stack pointer is where it was at the function's entry. */
bool rule_is_frameless(struct unwind_rule rule);
