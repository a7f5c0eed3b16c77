/*
 * The step for rows of CFI that do not fit in a rule: any register, any expression.
 *
 * Rules follow only sp, fp and one more register, since that is quick and nearly always enough. For
 * the others, this goes over the same frames again, from where the thread was interrupted, by the
 * whole CFI.
 */
#pragma once

#include "common/unwind/expression.h"
#include "common/unwind/rules.h"

/* Finds the FDE for an address of the process, and what to add to that to get the FDE's own. */
typedef bool exact_find_fde(void *code, uint64_t address, struct fde *fde, uint64_t *shift);

struct exact_walk {
	exact_find_fde *find_fde;
	void *code;
	unwind_read_word *read;
	void *stack;

	/* The rest is private. */
	uint64_t origin; /* the stack pointer of the interruption that it has started from */
	uint64_t registers[UNWIND_REGISTER_COUNT]; /* by DWARF's numbers */
	uint64_t followed[CALL_FRAME_REGISTERS]; /* their numbers, for the present FDE */
	uint64_t restored[CALL_FRAME_REGISTERS];
	uint64_t known;
	struct expression_machine machine;
	struct rule_workspace workspace;
};

/* To be called for each stack, before its first exact step. */
static inline void exact_walk_begin(struct exact_walk *walk, exact_find_fde *find_fde, void *code,
				    unwind_read_word *read, void *stack)
{
	walk->find_fde = find_fde;
	walk->code = code;
	walk->read = read;
	walk->stack = stack;
	walk->origin = 0;
	walk->known = 0;
}

enum unwind_result exact_step(struct exact_walk *walk, struct unwind_registers *registers,
			      const struct unwind_thread *thread);
