/* Turns a thread's addresses into a stack of the catalog, with modules and function names. */
#pragma once

#include "recorder/targets/processes.h"

/*
 * Innermost first. Each is within its instruction: for a caller, the return address less one. Here
 * and below, an address with UNWIND_GUESSED_FROM has its caller's frame marked as guessed.
 */
struct address_list {
	const uint64_t *addresses;
	size_t count;
	bool cut;
};

/* The stack is cut at the first address that was in no code at `time`. */
MUST_CHECK struct error *name_user_stack(struct processes *processes, struct process *process,
					 uint64_t time, struct address_list list, uint32_t *stack);

/* Adds one frame, at `address`, to the stack of its callers. */
MUST_CHECK struct error *extend_user_stack(struct processes *processes, struct process *process,
					   uint64_t time, uint32_t callers, uint64_t address,
					   uint32_t *stack);

/*
 * Whether the innermost frame is in an operator new. One that only calls malloc is not watched, to
 * spare the target, so its blocks are told from others by this.
 */
bool stack_is_in_new(const struct catalog *catalog, uint32_t stack);
