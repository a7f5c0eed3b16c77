/* Derives the unwinder's rules from a module's tables. Nothing here allocates. */
#pragma once

#include "common/unwind/call_frame.h"
#include "common/unwind/module.h"
#include "common/unwind/step.h"

/* What deriving a rule needs, kept off the stack, of which a target may have little left. */
struct rule_workspace {
	struct fde fde;
	struct call_frame frame;
	struct call_frame_history history;
	struct go_frame go;
};

/* Where no table covers the address, the rule is mostly UNWIND_GUESS, by the frame pointer. */
struct unwind_rule rule_in_module(struct unwind_module *module, uint64_t address,
				  struct rule_workspace *workspace);

/* The same for an address in a function of Go's. */
struct unwind_rule rule_in_go(struct unwind_module *module, uint64_t address,
			      const struct go_frame *frame);

/* The rule for code whose convention is to keep frame pointers, such as a JIT's. */
struct unwind_rule rule_by_frame_pointer(void);

/* The same where that is only a hope. */
struct unwind_rule rule_by_guess(void);

/* The rule at a function's first instruction, and so also in a linker's stub. */
struct unwind_rule rule_at_entry(void);

/* Whether the stack pointer is where it was at the function's entry. */
bool rule_is_frameless(struct unwind_rule rule);
