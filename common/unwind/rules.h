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

/* The rule for code that is only hoped to keep frame pointers. */
struct unwind_rule rule_by_guess(void);

/* Each architecture defines the rest. */

/* The rule for code whose convention is to keep frame pointers, such as a JIT's. */
struct unwind_rule rule_by_frame_pointer(void);

/* The rule from the workspace's FDE. */
struct unwind_rule rule_from_fde(uint64_t address, struct rule_workspace *workspace);

/* The rule in a function of Go's, and the correction of that where the function changes stacks. */
struct unwind_rule rule_by_go_size(struct unwind_module *module, uint64_t address,
				   const struct go_frame *frame);
struct unwind_rule rule_in_go_switch(struct unwind_module *module, uint64_t address,
				     const struct go_frame *frame, struct unwind_rule rule);

/* The rule at a function's first instruction, and so also in a linker's stub. */
struct unwind_rule rule_at_entry(void);

/* Whether the stack pointer is where it was at the function's entry. */
bool rule_is_frameless(struct unwind_rule rule);

/* These tell from its instructions what code without an FDE is. */
bool code_is_signal_return(struct unwind_module *module, uint64_t address);
bool code_is_frameless(struct unwind_module *module, uint64_t address);
bool code_is_return(struct unwind_module *module, uint64_t address);
