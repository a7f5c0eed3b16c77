#include "recorder/sources/scan/machine.h"

struct frame_registers frame_registers_of(const struct registers *registers)
{
	return (struct frame_registers){
		{ registers->rip, registers->rsp, registers->rbp, registers->rbx },
		{ registers->r12, registers->r13, registers->r14, registers->r15 },
		.are_exact = true,
	};
}

bool rule_restores_registers(struct unwind_rule rule)
{
	return rule.fp_slot != UNWIND_SLOT_LOST && rule.bx_slot != UNWIND_SLOT_LOST;
}

bool code_ends_with_call(const uint8_t code[LONGEST_CALL])
{
	enum {
		DIRECT = 0xe8,
		DIRECT_LENGTH = 5,
		INDIRECT = 0xff,
		MODRM_REG = 0x38,
		REG_CALL = 0x10
	};

	for (size_t at = 0; at + 1 < LONGEST_CALL; at++) {
		if (code[at] == INDIRECT && (code[at + 1] & MODRM_REG) == REG_CALL)
			return true;
	}
	return code[LONGEST_CALL - DIRECT_LENGTH] == DIRECT;
}

void frame_registers_list(const struct frame_registers *registers, uint64_t kept[KEPT_REGISTERS])
{
	memcpy(kept, registers->further, sizeof(registers->further));
	kept[FURTHER_KEPT_REGISTERS] = registers->unwound.fp;
	kept[FURTHER_KEPT_REGISTERS + 1] = registers->unwound.bx;
}

uint64_t pointer_address_bits(void)
{
	return UINT64_MAX;
}
