#include "recorder/sources/scan/machine.h"

/* The rules follow only the registers that lead to a caller, so the others take the CFI itself. */
static bool restore_further(struct frame_registers *registers, const struct fde *fde,
			    uint64_t address, uint64_t callee_sp, unwind_read_word *read,
			    void *stack)
{
	uint64_t followed[CALL_FRAME_REGISTERS] = { 0 };
	for (size_t index = 0; index < FURTHER_KEPT_REGISTERS; index++)
		followed[index] = FIRST_FURTHER_REGISTER + index;
	struct call_frame frame;
	struct call_frame_history history;
	if (!call_frame_at(fde, address, followed, &frame, &history))
		return false;
	for (size_t index = 0; index < FURTHER_KEPT_REGISTERS; index++) {
		const struct saved_register *saved = &frame.saved[index];
		uint64_t slot = registers->unwound.sp + saved->offset;
		if (saved->how != SAVED_UNCHANGED &&
		    (saved->how != SAVED_AT_OFFSET || slot < callee_sp ||
		     !read(stack, slot, (__u64 *)&registers->further[index])))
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
			       rule.kind == UNWIND_OFFSET && rule_restores_registers(rule) &&
			       eh_frame_find(binary_frames(binary), address, &fde) &&
			       restore_further(registers, &fde, address, callee_sp, read, stack);
	return result;
}
