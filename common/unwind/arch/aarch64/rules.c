#include "common/unwind/rules.h"

#include "common/unwind/arch/aarch64/code.h"
#include "common/unwind/arch/aarch64/dwarf.h"
#include "common/unwind/expression.h"

static const struct unwind_rule unknown = { .kind = UNWIND_UNKNOWN };
static const struct unwind_rule outermost = { .kind = UNWIND_OUTERMOST };
static const struct unwind_rule signal_frame = { .kind = UNWIND_SIGNAL };
static const struct unwind_rule exact = { .kind = UNWIND_EXACT };

#define SYSTEM_CALL_INSTRUCTION 0xd4000001 /* svc #0 */
#define SET_SYSTEM_CALL(number) (0xd2800008 | (number) << 5) /* mov x8, #number */
#define RETURN_INSTRUCTION 0xd65f03c0

struct unwind_rule rule_by_frame_pointer(void)
{
	return (struct unwind_rule){ 16,
				     UNWIND_OFFSET,
				     UNWIND_BASE_FP,
				     .is_open_ended = true,
				     .fp_slot = -2,
				     .return_slot = -1 };
}

struct unwind_rule rule_at_entry(void)
{
	return (struct unwind_rule){ 0, UNWIND_OFFSET, UNWIND_BASE_SP,
				     .fp_slot = UNWIND_SLOT_UNCHANGED,
				     .return_slot = UNWIND_SLOT_UNCHANGED };
}

bool rule_is_frameless(struct unwind_rule rule)
{
	return rule.kind == UNWIND_OFFSET && rule.base == UNWIND_BASE_SP && rule.offset == 0 &&
	       !rule.is_open_ended;
}

/*
 * The loader's resolver of lazy calls is entered with two words pushed. Its CFI leaves those out of
 * the frame, and has the return address above the CFA.
 */
static int64_t bytes_left_out(const struct saved_register *link)
{
	return link->how == SAVED_AT_OFFSET && link->offset == 8 ? 16 : 0;
}

static int16_t slot_of(const struct saved_register *saved, int64_t left_out)
{
	if (saved->how == SAVED_UNCHANGED)
		return UNWIND_SLOT_UNCHANGED;
	int64_t slot = saved->offset / 8 - left_out / 8;
	return saved->how != SAVED_AT_OFFSET || saved->offset % 8 || slot < INT16_MIN || slot >= 0
		       ? UNWIND_SLOT_LOST
		       : slot;
}

/* A frame with SVE's vectors in it has a size that only the running thread knows. */
static bool counts_vectors(struct cursor expression)
{
	for (uint8_t last = 0, next; cursor_left(&expression); last = next) {
		next = cursor_byte(&expression);
		if (last == DW_OP_bregx && next == DWARF_VECTOR_LENGTH)
			return true;
	}
	return false;
}

struct unwind_rule rule_from_fde(uint64_t address, struct rule_workspace *workspace)
{
	const struct fde *fde = &workspace->fde;
	struct call_frame *frame = &workspace->frame;
	if (fde->signal_frame)
		return signal_frame;
	if (fde->return_register != DWARF_LR)
		return exact;
	if (!call_frame_at(fde, address, followed_registers, frame, &workspace->history))
		return unknown;
	const struct saved_register *saved = frame->saved;
	if (saved[FOLLOWED_RETURN].how == SAVED_UNDEFINED)
		return outermost;
	if (counts_vectors(frame->expression)) {
		struct unwind_rule rule = saved[FOLLOWED_RETURN].how == SAVED_UNCHANGED
						  ? rule_at_entry()
						  : rule_by_frame_pointer();
		rule.is_open_ended = true;
		return rule;
	}
	if (cursor_left(&frame->expression) || saved[FOLLOWED_SP].how != SAVED_UNCHANGED ||
	    (frame->base_register != DWARF_SP && frame->base_register != DWARF_FP))
		return exact;

	int64_t left_out = bytes_left_out(&saved[FOLLOWED_RETURN]);
	uint64_t offset = (uint64_t)frame->offset + left_out;
	struct unwind_rule rule = { (int32_t)offset, UNWIND_OFFSET, frame->base_register,
				    .fp_slot = slot_of(&saved[FOLLOWED_FP], left_out),
				    .return_slot = slot_of(&saved[FOLLOWED_RETURN], left_out) };
	bool loses_fp =
		rule.fp_slot == UNWIND_SLOT_LOST && saved[FOLLOWED_FP].how != SAVED_UNDEFINED;
	return rule.offset != (int64_t)offset || loses_fp || rule.return_slot == UNWIND_SLOT_LOST
		       ? exact
		       : rule;
}

/* A handler returns to the call of rt_sigreturn, so the instruction before that counts too. */
bool code_is_signal_return(struct unwind_module *module, uint64_t address)
{
	enum { SIGNAL_RETURN = 139 };

	for (uint64_t start = address - INSTRUCTION_SIZE; start <= address + INSTRUCTION_SIZE;
	     start += INSTRUCTION_SIZE) {
		if (instruction_at(module, start) == SET_SYSTEM_CALL(SIGNAL_RETURN) &&
		    instruction_at(module, start + INSTRUCTION_SIZE) == SYSTEM_CALL_INSTRUCTION)
			return true;
	}
	return false;
}

bool code_is_return(struct unwind_module *module, uint64_t address)
{
	/* No sample is at a function's last byte, as instructions are aligned. */
	return address % INSTRUCTION_SIZE == 0 &&
	       instruction_at(module, address) == RETURN_INSTRUCTION;
}

/* Whether the instruction only works on x16 and x17, as those of PLT entries and veneers do. */
static bool is_of_stub(uint32_t instruction)
{
	const uint32_t bti = 0xd503245f;
	const uint32_t authenticate = 0xd503219f; /* autia1716 */
	bool sets_scratch = (instruction & 0x1e) == 16;
	bool is_page = (instruction & 0x1f000000) == 0x10000000; /* adr, adrp */
	bool is_load = (instruction & 0xffc00000) == 0xf9400000 || instruction >> 24 == 0x58;
	bool is_sum = instruction >> 24 == 0x91 || instruction >> 24 == 0x8b;
	return instruction == bti || instruction == authenticate ||
	       (sets_scratch && (is_page || is_load || is_sum));
}

/* Linkers write no CFI for their stubs. Each ends in a jump through x16 or x17. */
bool code_is_frameless(struct unwind_module *module, uint64_t address)
{
	enum { LONGEST_STUB = 6 * INSTRUCTION_SIZE };

	uint64_t at = address;
	while (at - address < LONGEST_STUB && is_of_stub(instruction_at(module, at)))
		at += INSTRUCTION_SIZE;
	return (instruction_at(module, at) & ~0x20U) == 0xd61f0200;
}
