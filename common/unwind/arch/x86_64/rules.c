#include "common/unwind/rules.h"

#include "common/unwind/call_frame.h"

/* DWARF's numbers for registers, and for the operations of its expressions. */
enum { DWARF_BX = 3, DWARF_BP = 6, DWARF_SP = 7, DWARF_IP = 16 };
enum {
	DW_OP_deref = 0x06,
	DW_OP_and = 0x1a,
	DW_OP_plus = 0x22,
	DW_OP_plus_uconst = 0x23,
	DW_OP_shl = 0x24,
	DW_OP_ge = 0x2a,
	DW_OP_lit0 = 0x30,
	DW_OP_breg0 = 0x70,
};

enum { FOLLOWED_RETURN, FOLLOWED_BP, FOLLOWED_BX };

static const struct unwind_rule unknown = { .kind = UNWIND_UNKNOWN };
static const struct unwind_rule outermost = { .kind = UNWIND_OUTERMOST };

struct unwind_rule rule_by_frame_pointer(void)
{
	return (struct unwind_rule){ 16, UNWIND_OFFSET, UNWIND_BASE_FP, -2, UNWIND_SLOT_LOST };
}

struct unwind_rule rule_at_entry(void)
{
	return (struct unwind_rule){ 8, UNWIND_OFFSET, UNWIND_BASE_SP, UNWIND_SLOT_UNCHANGED,
				     UNWIND_SLOT_UNCHANGED };
}

bool rule_is_frameless(struct unwind_rule rule)
{
	return rule.kind == UNWIND_OFFSET && rule.base == UNWIND_BASE_SP && rule.offset == 8;
}

static bool set_base(struct unwind_rule *rule, uint64_t number, int64_t offset)
{
	if (number == DWARF_SP)
		rule->base = UNWIND_BASE_SP;
	else if (number == DWARF_BP)
		rule->base = UNWIND_BASE_FP;
	else if (number == DWARF_BX)
		rule->base = UNWIND_BASE_BX;
	else
		return false;
	rule->offset = (int32_t)offset;
	return rule->offset == offset;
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

/* Only the few expressions that compilers, linkers and common assembly code write are known. */
static bool set_from_expression(struct unwind_rule *rule, struct cursor expression,
				uint64_t address)
{
	static const uint8_t realigned[] = { DW_OP_deref };
	static const uint8_t indirect[] = { DW_OP_deref, DW_OP_plus_uconst, 8 };

	uint64_t number = cursor_byte(&expression) - (uint64_t)DW_OP_breg0;
	if (!set_base(rule, number, cursor_signed_varint(&expression)))
		return false;
	if (is_exactly(expression, realigned, sizeof(realigned)))
		rule->kind = UNWIND_REALIGNED;
	else if (is_exactly(expression, indirect, sizeof(indirect)))
		rule->kind = UNWIND_INDIRECT;
	else
		return set_from_plt_expression(rule, expression, address);
	return true;
}

static int8_t slot_of(struct saved_register saved, enum unwind_kind kind)
{
	if (saved.how == SAVED_UNCHANGED)
		return UNWIND_SLOT_UNCHANGED;
	if (kind == UNWIND_REALIGNED) {
		if (saved.how != SAVED_AT_EXPRESSION ||
		    cursor_byte(&saved.expression) != DW_OP_breg0 + DWARF_BP)
			return UNWIND_SLOT_LOST;
		saved.offset = cursor_signed_varint(&saved.expression);
		if (cursor_left(&saved.expression))
			return UNWIND_SLOT_LOST;
	} else if (saved.how != SAVED_AT_OFFSET) {
		return UNWIND_SLOT_LOST;
	}
	int64_t slot = saved.offset / 8;
	return saved.offset % 8 || slot < INT8_MIN || slot >= UNWIND_SLOT_LOST ? UNWIND_SLOT_LOST
									       : slot;
}

static struct unwind_rule rule_without_fde(const struct eh_frame *frames, uint64_t entry,
					   uint64_t address, struct fde *next)
{
	/* The dynamic loader's start-up code, which runs the constructors, has no FDE. */
	enum { START_UP_CODE_SIZE = 128 };
	if (entry && address - entry < START_UP_CODE_SIZE)
		return outermost;

	/* No call returns to a function's first byte: makecontext planted that address. */
	if (eh_frame_find(frames, address + 1, next) && !next->signal_frame)
		return outermost;
	return rule_by_frame_pointer();
}

struct unwind_rule rule_from_eh_frame(const struct eh_frame *frames, uint64_t entry,
				      uint64_t address, struct rule_workspace *workspace)
{
	struct fde *fde = &workspace->fde;
	if (!eh_frame_find(frames, address, fde))
		return rule_without_fde(frames, entry, address, fde);
	if (fde->signal_frame)
		return (struct unwind_rule){ .kind = UNWIND_SIGNAL };

	const uint64_t followed[CALL_FRAME_REGISTERS] = {
		[FOLLOWED_RETURN] = fde->return_register,
		[FOLLOWED_BP] = DWARF_BP,
		[FOLLOWED_BX] = DWARF_BX,
	};
	struct call_frame *frame = &workspace->frame;
	if (!call_frame_at(fde, address, followed, frame, &workspace->history))
		return unknown;
	const struct saved_register *return_address = &frame->saved[FOLLOWED_RETURN];
	if (return_address->how == SAVED_UNDEFINED)
		return outermost;
	if (return_address->how != SAVED_AT_OFFSET || return_address->offset != -8)
		return unknown;

	struct unwind_rule rule = { .kind = UNWIND_OFFSET };
	if (cursor_left(&frame->expression)
		    ? !set_from_expression(&rule, frame->expression, address)
		    : !set_base(&rule, frame->base_register, frame->offset))
		return unknown;
	rule.fp_slot = slot_of(frame->saved[FOLLOWED_BP], rule.kind);
	rule.bx_slot = slot_of(frame->saved[FOLLOWED_BX], rule.kind);
	return rule;
}
