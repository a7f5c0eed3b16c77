#include "recorder/sources/scan/machine.h"

enum { DWARF_R12 = 12 };

struct frame_registers frame_registers_of(const struct registers *registers)
{
	return (struct frame_registers){
		{ registers->rip, registers->rsp, registers->rbp, registers->rbx },
		{ registers->r12, registers->r13, registers->r14, registers->r15 },
		.are_exact = true,
	};
}

/* The rules follow only the registers that lead to a caller, so the others take the CFI itself. */
static bool restore_further(struct frame_registers *registers, const struct fde *fde,
			    uint64_t address, uint64_t callee_sp, unwind_read_word *read,
			    void *stack)
{
	for (size_t index = 0; index < FURTHER_KEPT_REGISTERS; index++) {
		const uint64_t followed[CALL_FRAME_REGISTERS] = { DWARF_R12 + index };
		struct call_frame frame;
		struct call_frame_history history;
		if (!call_frame_at(fde, address, followed, &frame, &history))
			return false;
		uint64_t slot = registers->unwound.sp + frame.saved[0].offset;
		if (frame.saved[0].how == SAVED_UNCHANGED)
			continue;
		if (frame.saved[0].how != SAVED_AT_OFFSET || slot < callee_sp ||
		    !read(stack, slot, (__u64 *)&registers->further[index]))
			return false;
	}
	return true;
}

enum unwind_result frame_registers_step(struct frame_registers *registers, struct binary *binary,
					uint64_t bias, unwind_read_word *read, void *stack)
{
	uint64_t address = registers->unwound.ip - bias;
	uint64_t callee_sp = registers->unwound.sp;
	struct unwind_rule rule = binary ? binary_rule(binary, address) : rule_by_frame_pointer();
	enum unwind_result result = unwind_step(rule, &registers->unwound, read, stack);
	struct fde fde;
	registers->are_exact = registers->are_exact && result == UNWIND_MORE && binary &&
			       rule.kind == UNWIND_OFFSET && rule.fp_slot != UNWIND_SLOT_LOST &&
			       rule.bx_slot != UNWIND_SLOT_LOST &&
			       eh_frame_find(binary_frames(binary), address, &fde) &&
			       restore_further(registers, &fde, address, callee_sp, read, stack);
	return result;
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
