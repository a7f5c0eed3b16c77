/* The steps of a walk whose rules are not simple, kept out of the way of those that are. */
#pragma once

#include "common/unwind/exact_step.h"
#include "recorder/agent/engine/code.h"

struct rare_steps {
	bool has_begun; /* each walk clears this */
	struct unwind_thread thread;
	struct exact_walk exact;
};

enum unwind_result rare_step(struct rare_steps *steps, struct code_workspace *workspace,
			     struct unwind_rule rule, struct unwind_registers *registers,
			     unwind_read_word *read, void *stack);
