#include "recorder/sources/scan/machine.h"

#include "recorder/agent/patches/instruction.h"

struct frame_registers frame_registers_of(const struct registers *registers)
{
	struct frame_registers frame = {
		{ registers->pc, registers->sp, registers->x[X29], registers->x[X30] },
		.are_exact = true,
	};
	memcpy(frame.further, &registers->x[FIRST_FURTHER_REGISTER], sizeof(frame.further));
	return frame;
}

bool rule_restores_registers(struct unwind_rule rule)
{
	return rule.fp_slot != UNWIND_SLOT_LOST && !rule.is_open_ended;
}

bool code_ends_with_call(const uint8_t code[LONGEST_CALL])
{
	struct instruction call;
	return instruction_decode((struct code_bytes){ code, LONGEST_CALL, 0 }, 0, &call) &&
	       instruction_is_call(&call);
}

void frame_registers_list(const struct frame_registers *registers, uint64_t kept[KEPT_REGISTERS])
{
	memcpy(kept, registers->further, sizeof(registers->further));
	kept[FURTHER_KEPT_REGISTERS] = registers->unwound.fp;
}

/*
 * The top byte is a tag, and a signature takes the bits that the CPU strips below bit 55. That bit
 * stays, or negative numbers would pass for addresses.
 */
uint64_t pointer_address_bits(void)
{
	const uint64_t of_kernel = 1ULL << 55;
	return unwind_code_address(of_kernel - 1) | of_kernel;
}
