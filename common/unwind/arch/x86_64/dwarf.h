/* DWARF's numbers for the registers, and the ones that a step follows. */
#pragma once

#include "common/unwind/call_frame.h"
#include "common/unwind/step.h"

enum { DWARF_BX = 3, DWARF_FP = 6, DWARF_SP = 7, DWARF_R12 = 12, DWARF_IP = 16 };

/* UNWIND_REGISTER_COUNT for any other than the general ones. */
static inline enum unwind_base base_of_dwarf(uint64_t number)
{
	static const uint8_t bases[] = { UNWIND_BASE_AX,  UNWIND_BASE_DX,  UNWIND_BASE_CX,
					 UNWIND_BASE_BX,  UNWIND_BASE_SI,  UNWIND_BASE_DI,
					 UNWIND_BASE_FP,  UNWIND_BASE_SP,  UNWIND_BASE_R8,
					 UNWIND_BASE_R9,  UNWIND_BASE_R10, UNWIND_BASE_R11,
					 UNWIND_BASE_R12, UNWIND_BASE_R13, UNWIND_BASE_R14,
					 UNWIND_BASE_R15, UNWIND_BASE_IP };

	return number < sizeof(bases) ? bases[number] : UNWIND_REGISTER_COUNT;
}

enum { FOLLOWED_RETURN, FOLLOWED_SP, FOLLOWED_FP, FOLLOWED_BX };

static const uint64_t followed_registers[CALL_FRAME_REGISTERS] = {
	DWARF_IP,  DWARF_SP,	  DWARF_FP,	 DWARF_BX,
	DWARF_R12, DWARF_R12 + 1, DWARF_R12 + 2, DWARF_R12 + 3,
};

/* What struct unwind_registers has beside ip, sp and fp. */
enum { DWARF_FOURTH = DWARF_BX };

static inline uint64_t fourth_register(const struct unwind_registers *registers)
{
	return registers->bx;
}

static inline struct unwind_registers registers_after_call(const uint64_t *by_number)
{
	return (struct unwind_registers){ by_number[DWARF_IP], by_number[DWARF_SP],
					  by_number[DWARF_FP], by_number[DWARF_BX] };
}
