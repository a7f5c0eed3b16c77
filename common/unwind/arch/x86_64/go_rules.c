/*
 * Go's table gives each frame's size, but for the few functions of runtime/asm_amd64.s that change
 * stacks. Their rules follow from their names and their code.
 */
#include "common/unwind/rules.h"

#define LOAD_SAVED_SP "\x48\x8b\x66\x38" /* mov 56(%rsi), %rsp */
#define SUBTRACT_FROM_SP "\x48\x83\xec"
#define ADD_TO_SP "\x48\x83\xc4"
#define SI_TO_SP "\x48\x89\xf4"
#define SP_TO_FP "\x48\x89\xe5"
#define STORE_DI "\x48\x89\x7c\x24" /* mov %rdi, N(%rsp), and N follows */
#define DX_TO_R14 "\x49\x89\xd6"
#define CLEAR_SAVED_SP "\x48\xc7\x40\x38"

/* Before Go 1.21, a function makes room, and then saves and sets the frame pointer with these. */
#define STORE_FP_AT_TOP "\x48\x89\x2c\x24"
#define STORE_FP_NEAR "\x48\x89\x6c\x24"
#define STORE_FP_FAR "\x48\x89\xac\x24"
#define POINT_FP_NEAR "\x48\x8d\x6c\x24"

enum { LONGEST_SWITCH = 512 };

struct unwind_rule rule_by_go_size(struct unwind_module *module, uint64_t address,
				   const struct go_frame *frame)
{
	bool has_saved_fp = frame->size && !CODE_IS(module, address, STORE_FP_AT_TOP) &&
			    !CODE_IS(module, address, STORE_FP_NEAR) &&
			    !CODE_IS(module, address, STORE_FP_FAR);
	return (struct unwind_rule){ (int32_t)frame->size + 8, UNWIND_OFFSET, UNWIND_BASE_SP,
				     .fp_slot = has_saved_fp ? -2 : UNWIND_SLOT_UNCHANGED,
				     .bx_slot = UNWIND_SLOT_LOST };
}

/* The offset from sp at which asmcgocall keeps the goroutine, or 0. */
static uint8_t find_goroutine_slot(struct unwind_module *module, uint64_t start)
{
	for (uint64_t at = start; at < start + LONGEST_SWITCH; at++) {
		if (CODE_IS(module, at, STORE_DI)) {
			struct cursor code = unwind_module_code(module, at + sizeof(STORE_DI) - 1);
			return cursor_byte(&code);
		}
	}
	return 0;
}

/* The length of an instruction that stores rdi or rdx at this offset from sp, or 0. */
static size_t length_of_store(struct unwind_module *module, uint64_t address, uint8_t offset)
{
	struct cursor code = unwind_module_code(module, address);
	uint64_t start = cursor_unsigned(&code, 4);
	if (!offset)
		return start == 0x243c8948 || start == 0x24148948 ? 4 : 0;
	return (start == 0x247c8948 || start == 0x24548948) && cursor_byte(&code) == offset ? 5 : 0;
}

/*
 * Each of asmcgocall's two paths copies sp to rdx, changes sp, stores how to get back, calls the C
 * function, and sets sp from rsi.
 */
static struct unwind_rule rule_in_call_of_c(struct unwind_module *module, uint64_t address,
					    const struct go_frame *frame, struct unwind_rule plain)
{
	uint8_t slot = find_goroutine_slot(module, frame->start);
	if (!slot || slot % 8 || slot > INT8_MAX || address - frame->start > LONGEST_SWITCH)
		return (struct unwind_rule){ .kind = UNWIND_UNKNOWN };
	struct unwind_rule rule = plain;
	for (uint64_t at = frame->start; at < address; at++) {
		if (CODE_IS(module, at, LOAD_SAVED_SP) || CODE_IS(module, at, SUBTRACT_FROM_SP)) {
			rule.kind = UNWIND_OTHER_STACK;
			rule.base = UNWIND_BASE_DX;
		} else if (length_of_store(module, at, slot - 8)) {
			rule.kind = UNWIND_GO_CALL;
			rule.extra = slot / 8;
		} else if (CODE_IS(module, at, SI_TO_SP)) {
			rule = plain;
		}
	}
	return rule;
}

/* Before Go 1.21, systemstack has no frame, and only the goroutine's saved sp leads back. */
static bool has_saved_goroutine(struct unwind_module *module, uint64_t address,
				const struct go_frame *frame)
{
	bool has_saved = false;
	for (uint64_t at = frame->start; at < address && at < frame->start + LONGEST_SWITCH; at++) {
		if (CODE_IS(module, at, DX_TO_R14))
			has_saved = true;
		else if (CODE_IS(module, at, CLEAR_SAVED_SP))
			has_saved = false;
	}
	return has_saved;
}

/* Whether the frame pointer is this function's, as it is between its prologue and epilogue. */
static bool has_set_fp(struct unwind_module *module, uint64_t address, struct unwind_rule plain)
{
	return plain.fp_slot != UNWIND_SLOT_UNCHANGED && !CODE_IS(module, address, SP_TO_FP) &&
	       !CODE_IS(module, address, POINT_FP_NEAR) && !CODE_IS(module, address, ADD_TO_SP) &&
	       !CODE_IS(module, address, "\x5d");
}

struct unwind_rule rule_in_go_switch(struct unwind_module *module, uint64_t address,
				     const struct go_frame *frame, struct unwind_rule rule)
{
	if (go_frame_is(frame, "runtime.asmcgocall"))
		return rule_in_call_of_c(module, address, frame, rule);
	if (go_frame_is(frame, "runtime.morestack"))
		return (struct unwind_rule){ .kind = UNWIND_GO_SYSTEM };
	if (frame->first_size) {
		if (!has_set_fp(module, address, rule))
			return rule;
		rule = rule_by_frame_pointer();
		rule.kind = UNWIND_OTHER_STACK;
		return rule;
	}
	if (!go_frame_is(frame, "runtime.systemstack"))
		return (struct unwind_rule){ .kind = UNWIND_UNKNOWN };
	return has_saved_goroutine(module, address, frame)
		       ? (struct unwind_rule){ .kind = UNWIND_GO_SYSTEM, .offset = 8 }
		       : rule;
}
