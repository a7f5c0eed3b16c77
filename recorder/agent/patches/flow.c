/* The part of instruction.h that is the same for all architectures. */
#include "recorder/agent/patches/instruction.h"

bool code_jumps_into(struct code_bytes function, size_t size)
{
	struct instruction instruction;
	for (size_t at = 0; at < function.size; at += instruction.length) {
		if (!instruction_decode(function, at, &instruction))
			return true;
		bool recurses =
			instruction.flow == FLOW_CALL && instruction.target == function.address;
		if (instruction_is_direct(&instruction) && !recurses &&
		    instruction.target - function.address < size)
			return true;
	}
	return false;
}

uint64_t code_slot_of_plt_entry(struct code_bytes code)
{
	struct instruction instruction;
	for (size_t at = 0, others = 0;
	     others <= PLT_PREPARATIONS && instruction_decode(code, at, &instruction);
	     at += instruction.length) {
		if (instruction.flow > FLOW_LANDING)
			return instruction.flow == FLOW_INDIRECT_JUMP ? instruction.target : 0;
		others += at || instruction.flow != FLOW_LANDING;
	}
	return 0;
}
