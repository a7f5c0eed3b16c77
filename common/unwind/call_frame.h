/* Runs DWARF call frame instructions up to one address. Nothing here allocates. */
#pragma once

#include "common/unwind/eh_frame.h"
#include "common/unwind/step.h"

struct saved_register {
	enum {
		SAVED_UNCHANGED,
		SAVED_UNDEFINED,
		SAVED_AT_OFFSET, /* from the CFA */
		SAVED_AT_EXPRESSION,
		SAVED_IN_REGISTER,
		SAVED_IS_OFFSET, /* its value is the CFA plus the offset */
		SAVED_IS_EXPRESSION,
	} how;
	union {
		int64_t offset;
		uint64_t number; /* of that register */
		struct cursor expression;
	};
};

/* The row of the CFI table for one address. */
struct call_frame {
	/* The CFA is a register plus an offset, unless the expression is not empty. */
	uint64_t base_register;
	int64_t offset;
	struct cursor expression;
	struct saved_register saved[CALL_FRAME_REGISTERS]; /* in the order of `registers` below */
};

/* Compilers nest DW_CFA_remember_state once. */
enum { CALL_FRAME_REMEMBERED = 4 };

/* The rows that instructions may go back to. The caller provides the memory. */
struct call_frame_history {
	struct call_frame initial;
	struct call_frame remembered[CALL_FRAME_REMEMBERED];
};

/* `registers` are DWARF's numbers. False if the instructions are malformed or unknown. */
bool call_frame_at(const struct fde *fde, uint64_t address,
		   const uint64_t registers[CALL_FRAME_REGISTERS], struct call_frame *frame,
		   struct call_frame_history *history);
