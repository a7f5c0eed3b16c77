#include "common/unwind/rules.h"

#include "common/unwind/arch/x86_64/dwarf.h"
#include "common/unwind/expression.h"

static const struct unwind_rule unknown = { .kind = UNWIND_UNKNOWN };
static const struct unwind_rule outermost = { .kind = UNWIND_OUTERMOST };
static const struct unwind_rule signal_frame = { .kind = UNWIND_SIGNAL };
static const struct unwind_rule exact = { .kind = UNWIND_EXACT };

struct unwind_rule rule_by_frame_pointer(void)
{
	return (struct unwind_rule){ 16, UNWIND_OFFSET, UNWIND_BASE_FP, .fp_slot = -2,
				     .bx_slot = UNWIND_SLOT_LOST };
}

struct unwind_rule rule_at_entry(void)
{
	return (struct unwind_rule){ 8, UNWIND_OFFSET, UNWIND_BASE_SP,
				     .fp_slot = UNWIND_SLOT_UNCHANGED,
				     .bx_slot = UNWIND_SLOT_UNCHANGED };
}

bool rule_is_frameless(struct unwind_rule rule)
{
	return rule.kind == UNWIND_OFFSET && rule.base == UNWIND_BASE_SP && rule.offset == 8;
}

/* Whether a step follows the register from frame to frame. */
static bool is_followed(enum unwind_base base)
{
	return base == UNWIND_BASE_SP || base == UNWIND_BASE_FP || base == UNWIND_BASE_BX;
}

/* Whether callees do not save the register, so that it can only be as it was at the sample. */
static bool is_scratch(enum unwind_base base)
{
	return base < UNWIND_BASE_IP && !is_followed(base) &&
	       (base < UNWIND_BASE_R12 || base > UNWIND_BASE_R15);
}

static bool set_base(struct unwind_rule *rule, uint64_t number, int64_t offset)
{
	enum unwind_base base = base_of_dwarf(number);
	rule->kind = is_followed(base) ? UNWIND_OFFSET : UNWIND_REGISTER;
	rule->base = base;
	rule->offset = (int32_t)offset;
	return rule->offset == offset && (is_followed(base) || is_scratch(base));
}

static bool is_exactly(struct cursor cursor, const uint8_t *bytes, size_t size)
{
	return cursor_left(&cursor) == size && memcmp(cursor.at, bytes, size) == 0;
}

/* A PLT entry pushes one word part of the way through its 16 bytes: sp + 8 + (ip % 16 >= n) * 8. */
static bool set_from_plt_expression(struct unwind_rule *rule, struct cursor rest, uint64_t address)
{
	for (uint8_t pushed_at = 0; pushed_at < 16; pushed_at++) {
		const uint8_t plt[] = { DW_OP_breg0 + DWARF_IP,
					0,
					DW_OP_lit0 + 15,
					DW_OP_and,
					DW_OP_lit0 + pushed_at,
					DW_OP_ge,
					DW_OP_lit0 + 3,
					DW_OP_shl,
					DW_OP_plus };
		if (is_exactly(rest, plt, sizeof(plt)) && rule->offset == 8) {
			rule->offset += address % 16 >= pushed_at ? 8 : 0;
			return true;
		}
	}
	return false;
}

/* OpenSSL's big numbers keep the old stack pointer above an array whose length is in a register. */
static bool set_from_indexed_expression(struct unwind_rule *rule, struct cursor rest)
{
	static const uint8_t scaled[] = { 0,	       DW_OP_lit0 + 8,	  DW_OP_mul, DW_OP_plus,
					  DW_OP_deref, DW_OP_plus_uconst, 8 };

	enum unwind_base index = base_of_dwarf(cursor_byte(&rest) - (uint64_t)DW_OP_breg0);
	if (!is_scratch(index) || !is_exactly(rest, scaled, sizeof(scaled)))
		return false;
	rule->kind = UNWIND_INDEXED;
	rule->extra = index;
	return true;
}

/* Only the expressions that compilers, linkers and common assembly code write fit in a rule. */
static bool set_from_expression(struct unwind_rule *rule, struct cursor expression,
				uint64_t address)
{
	static const uint8_t realigned[] = { DW_OP_deref };

	uint64_t number = cursor_byte(&expression) - (uint64_t)DW_OP_breg0;
	if (!set_base(rule, number, cursor_signed_varint(&expression)) || !is_followed(rule->base))
		return false;
	if (is_exactly(expression, realigned, sizeof(realigned))) {
		rule->kind = UNWIND_REALIGNED;
		return true;
	}
	for (uint8_t words = 0; words < 16; words++) {
		const uint8_t indirect[] = { DW_OP_deref, DW_OP_plus_uconst, words * 8 };
		if (is_exactly(expression, indirect, sizeof(indirect))) {
			rule->kind = UNWIND_INDIRECT;
			rule->extra = words;
			return true;
		}
	}
	return set_from_plt_expression(rule, expression, address) ||
	       set_from_indexed_expression(rule, expression);
}

static int8_t slot_of(const struct saved_register *saved, enum unwind_kind kind)
{
	if (saved->how == SAVED_UNCHANGED)
		return UNWIND_SLOT_UNCHANGED;
	int64_t offset;
	if (kind == UNWIND_REALIGNED && saved->how == SAVED_AT_EXPRESSION) {
		struct cursor expression = saved->expression;
		if (cursor_byte(&expression) != DW_OP_breg0 + DWARF_FP)
			return UNWIND_SLOT_LOST;
		offset = cursor_signed_varint(&expression);
		if (cursor_left(&expression))
			return UNWIND_SLOT_LOST;
	} else if (kind != UNWIND_REALIGNED && saved->how == SAVED_AT_OFFSET) {
		offset = saved->offset;
	} else {
		return UNWIND_SLOT_LOST;
	}
	int64_t slot = offset / 8;
	return offset % 8 || slot < INT8_MIN || slot >= UNWIND_SLOT_LOST ? UNWIND_SLOT_LOST : slot;
}

struct unwind_rule rule_from_fde(uint64_t address, struct rule_workspace *workspace)
{
	const struct fde *fde = &workspace->fde;
	struct call_frame *frame = &workspace->frame;
	if (fde->signal_frame)
		return signal_frame;
	if (fde->return_register != DWARF_IP ||
	    !call_frame_at(fde, address, followed_registers, frame, &workspace->history))
		return unknown;
	const struct saved_register *saved = frame->saved;
	if (saved[FOLLOWED_RETURN].how == SAVED_UNDEFINED)
		return outermost;
	if (saved[FOLLOWED_RETURN].how != SAVED_AT_OFFSET || saved[FOLLOWED_RETURN].offset != -8 ||
	    saved[FOLLOWED_SP].how == SAVED_IN_REGISTER ||
	    saved[FOLLOWED_SP].how == SAVED_AT_OFFSET)
		return exact;

	struct unwind_rule rule = { 0 };
	if (cursor_left(&frame->expression)
		    ? !set_from_expression(&rule, frame->expression, address)
		    : !set_base(&rule, frame->base_register, frame->offset))
		return exact;
	rule.fp_slot = slot_of(&saved[FOLLOWED_FP], rule.kind);
	rule.bx_slot = slot_of(&saved[FOLLOWED_BX], rule.kind);
	bool loses_fp =
		rule.fp_slot == UNWIND_SLOT_LOST && saved[FOLLOWED_FP].how != SAVED_UNDEFINED;
	return loses_fp ? exact : rule;
}

/* A handler returns to `mov $SYS_rt_sigreturn, %rax; syscall`, so the byte before counts too. */
bool code_is_signal_return(struct unwind_module *module, uint64_t address)
{
	static const int8_t offsets[] = { -1, 0, 7, 8 };

	for (size_t index = 0; index < sizeof(offsets); index++) {
		if (CODE_IS(module, address - offsets[index], "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"))
			return true;
	}
	return false;
}

/*
 * glibc's CFI for clone3 leaves out the system call and the return, since the child shares those.
 * The top of its new stack holds no return address, so its walk is cut there.
 */
bool code_is_frameless(struct unwind_module *module, uint64_t address)
{
	enum { CALL_AT = 5, RETURN_AT = 14 };

	for (uint64_t offset = CALL_AT; offset <= RETURN_AT; offset++) {
		/* mov $SYS_clone3, %eax; syscall; test %rax, %rax */
		if (CODE_IS(module, address - offset, "\xb8\xb3\x01\0\0\x0f\x05\x48\x85\xc0"))
			return CODE_IS(module, address - offset + RETURN_AT, "\xc3");
	}
	return false;
}

bool code_is_return(struct unwind_module *module, uint64_t address)
{
	return CODE_IS(module, address, "\xc3");
}
