/* Evaluates the DWARF expressions of call frame information. Nothing here allocates. */
#pragma once

#include "common/cursor.h"
#include "common/unwind/step.h"

enum {
	DW_OP_deref = 0x06,
	DW_OP_const1u = 0x08,
	DW_OP_const8s = 0x0f,
	DW_OP_constu,
	DW_OP_consts,
	DW_OP_dup,
	DW_OP_drop,
	DW_OP_over,
	DW_OP_pick,
	DW_OP_swap,
	DW_OP_rot,
	DW_OP_abs = 0x19,
	DW_OP_and,
	DW_OP_div,
	DW_OP_minus,
	DW_OP_mod,
	DW_OP_mul,
	DW_OP_neg,
	DW_OP_not,
	DW_OP_or,
	DW_OP_plus,
	DW_OP_plus_uconst,
	DW_OP_shl,
	DW_OP_shr,
	DW_OP_shra,
	DW_OP_xor,
	DW_OP_bra,
	DW_OP_eq,
	DW_OP_ge,
	DW_OP_gt,
	DW_OP_le,
	DW_OP_lt,
	DW_OP_ne,
	DW_OP_skip,
	DW_OP_lit0,
	DW_OP_lit31 = 0x4f,
	DW_OP_breg0 = 0x70,
	DW_OP_breg31 = 0x8f,
	DW_OP_bregx = 0x92,
	DW_OP_deref_size = 0x94,
	DW_OP_nop = 0x96,
};

enum { EXPRESSION_DEPTH = 16 };

/* The caller sets the first four members. */
struct expression_machine {
	const uint64_t *registers; /* by DWARF's numbers */
	uint64_t known; /* has a bit for each of them that may be used */
	unwind_read_word *read;
	void *memory;

	uint64_t values[EXPRESSION_DEPTH];
	size_t depth;
	bool failed;
};

/* `first` is NULL, or what the stack starts with. */
bool expression_evaluate(struct expression_machine *machine, struct cursor code,
			 const uint64_t *first, uint64_t *result);
