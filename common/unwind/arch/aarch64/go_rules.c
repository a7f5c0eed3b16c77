/*
 * Go's table gives each frame's size. The return address is at the frame's bottom, and the frame
 * pointer in the word below. For the few functions of runtime/asm_arm64.s that change stacks, the
 * rules follow from their names and their code.
 */
#include "common/unwind/arch/aarch64/code.h"
#include "common/unwind/rules.h"

#define STORE_FP 0xf81f83fd /* stur x29, [sp, #-8] */
#define POINT_FP 0xd10023fd /* sub x29, sp, #8 */
#define LOAD_FP 0xf85f83fd /* ldur x29, [sp, #-8] */
#define LOAD_FP_AND_LINK 0xa97ffbfd /* ldp x29, x30, [sp, #-8] */
#define SET_SP_FROM(number) (0x9100001f | (number) << 5)

/* Each is to be compared with an instruction from which the mask after it has taken an operand. */
#define LOWER_SP 0xd10003ff /* sub sp, sp, #N */
#define STORE_X3_IN_G 0xf9000383 /* str x3, [x28, #8 * N] */
#define WIDE_OPERAND 0x003ffc00
#define STORE_RECORD 0xa9007bfd /* stp x29, x30, [sp, #8 * N] */
#define PAIR_OPERAND 0x001f8000
#define STORE_SECOND_WORD 0xf90007e0 /* str xN, [sp, #8] */
#define FIRST_REGISTER 0x1f

enum { LONGEST_SWITCH = 512 };

/* The last such instruction that the function has passed on its way to the address, or 0. */
static uint32_t find_passed(struct unwind_module *module, uint64_t address,
			    const struct go_frame *frame, uint32_t wanted, uint32_t operand)
{
	uint32_t found = 0;
	for (uint64_t at = frame->start;
	     at + INSTRUCTION_SIZE <= address && at < frame->start + LONGEST_SWITCH;
	     at += INSTRUCTION_SIZE) {
		uint32_t instruction = instruction_at(module, at);
		found = (instruction & ~operand) == wanted ? instruction : found;
	}
	return found;
}

struct unwind_rule rule_by_go_size(struct unwind_module *module, uint64_t address,
				   const struct go_frame *frame)
{
	/* Assembly may lower the stack pointer further, before it calls C. */
	int bottom = -(int)(frame->first_size / 8);
	if (bottom <= INT16_MIN || frame->size >> (UNWIND_OFFSET_BITS - 1))
		return rule_by_frame_pointer();
	struct unwind_rule rule = rule_at_entry();
	rule.offset = (int)frame->size;
	if (!frame->size)
		return rule;
	/* The functions that C calls, such as crosscall2, lay their frames out by hand. */
	if ((instruction_at(module, frame->start) & ~WIDE_OPERAND) == LOWER_SP) {
		uint32_t store = find_passed(module, address, frame, STORE_RECORD, PAIR_OPERAND);
		if (!store)
			return rule;
		bottom += (int)((store & PAIR_OPERAND) >> 15) + 1;
	}
	rule.return_slot = (int16_t)bottom;
	if (instruction_at(module, address) != STORE_FP)
		rule.fp_slot = (int16_t)(bottom - 1);
	return rule;
}

/*
 * Each of asmcgocall's two paths copies sp to x2, changes sp, stores how to get back, calls the C
 * function, and sets sp from x5 or x2.
 */
static struct unwind_rule rule_in_call_of_c(struct unwind_module *module, uint64_t address,
					    const struct go_frame *frame, struct unwind_rule plain)
{
	if (address - frame->start > LONGEST_SWITCH)
		return (struct unwind_rule){ .kind = UNWIND_UNKNOWN };
	struct unwind_rule rule = plain;
	for (uint64_t at = frame->start; at + INSTRUCTION_SIZE <= address; at += INSTRUCTION_SIZE) {
		uint32_t instruction = instruction_at(module, at);
		if (instruction == SET_SP_FROM(0) || instruction == SET_SP_FROM(13)) {
			rule.kind = UNWIND_OTHER_STACK;
			rule.base = 2;
		} else if ((instruction & ~FIRST_REGISTER) == STORE_SECOND_WORD) {
			rule.kind = UNWIND_GO_CALL;
		} else if (instruction == SET_SP_FROM(5) || instruction == SET_SP_FROM(2)) {
			rule = plain;
		}
	}
	return rule;
}

/* Whether the frame pointer is this function's, as it is between its prologue and epilogue. */
static bool has_set_fp(struct unwind_module *module, uint64_t address, const struct go_frame *frame)
{
	uint32_t last = instruction_at(module, address - INSTRUCTION_SIZE);
	return frame->size && find_passed(module, address, frame, POINT_FP, 0) && last != LOAD_FP &&
	       last != LOAD_FP_AND_LINK;
}

struct unwind_rule rule_in_go_switch(struct unwind_module *module, uint64_t address,
				     const struct go_frame *frame, struct unwind_rule rule)
{
	if (go_frame_is(frame, "runtime.asmcgocall"))
		return rule_in_call_of_c(module, address, frame, rule);
	if (go_frame_is(frame, "runtime.morestack")) {
		uint32_t store = find_passed(module, address, frame, STORE_X3_IN_G, WIDE_OPERAND);
		return store ? (struct unwind_rule){ .kind = UNWIND_GO_SYSTEM,
						     .return_slot =
							     (int16_t)((store & WIDE_OPERAND) >>
								       10) }
			     : rule;
	}
	/* It sets sp from x3 to leave the goroutine's stack, and from x0 to come back. */
	if (go_frame_is(frame, "runtime.systemstack")) {
		if (find_passed(module, address, frame, SET_SP_FROM(0), 3 << 5) == SET_SP_FROM(3))
			rule.kind = UNWIND_GO_SYSTEM;
		return rule;
	}
	if (has_set_fp(module, address, frame)) {
		rule.kind = UNWIND_OTHER_STACK;
		rule.base = UNWIND_BASE_FP;
		rule.offset = (int)frame->first_size + 8;
	}
	return rule;
}
