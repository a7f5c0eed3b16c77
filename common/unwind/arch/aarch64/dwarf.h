/* DWARF's numbers for the registers, and the ones that a step follows. */
#pragma once

#include "common/unwind/call_frame.h"
#include "common/unwind/step.h"

enum { DWARF_FP = 29, DWARF_LR = 30, DWARF_SP = 31, DWARF_IP = 32, DWARF_VECTOR_LENGTH = 46 };

/* UNWIND_REGISTER_COUNT for any other than the general ones. */
static inline enum unwind_base base_of_dwarf(uint64_t number)
{
	return number < UNWIND_REGISTER_COUNT ? number : UNWIND_REGISTER_COUNT;
}

enum { FOLLOWED_RETURN, FOLLOWED_SP, FOLLOWED_FP };

static const uint64_t followed_registers[CALL_FRAME_REGISTERS] = {
	DWARF_LR, DWARF_SP, DWARF_FP, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28,
};

/* What struct unwind_registers has beside ip, sp and fp. */
enum { DWARF_FOURTH = DWARF_LR };

static inline uint64_t fourth_register(const struct unwind_registers *registers)
{
	return registers->lr == UNWIND_SP_IS_TOO_LOW ? 0 : registers->lr;
}

static inline struct unwind_registers registers_after_call(const uint64_t *by_number)
{
	return (struct unwind_registers){ by_number[DWARF_IP], by_number[DWARF_SP],
					  by_number[DWARF_FP], 0 };
}
