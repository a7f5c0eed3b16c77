/* A path's `other_slot` is that of the link register. */
#include "recorder/agent/patches/guess_steps.h"

enum { LENGTH = INSTRUCTION_ALIGNMENT, WORD = sizeof(uint64_t) };

static const struct guessed_value unknown = { VALUE_UNKNOWN, 0 };

static uint32_t word_at(struct unwind_module *module, uint64_t address)
{
	struct cursor code = unwind_module_code(module, address);
	return cursor_unsigned(&code, LENGTH);
}

static struct guessed_value value_of(const struct guessed_path *path, unsigned number)
{
	return number == SP_OR_ZERO ? path->sp : number == X29 ? path->fp : unknown;
}

static void assign(struct guessed_path *path, unsigned number, struct guessed_value value)
{
	if (number == SP_OR_ZERO)
		path->sp = value;
	else if (number == X29)
		path->fp = value;
}

static bool has_called(const struct guessed_path *path)
{
	return path->sp_at_call.origin != VALUE_UNKNOWN;
}

/*
 * A register that the path itself saves has the caller's value at the start. If it saves the link
 * register after a call, that call never returned, and this is another function.
 */
static enum progress follow_transfer(struct guessed_path *path, const struct a64_transfer *transfer)
{
	struct guessed_value base = value_of(path, transfer->base);
	struct guessed_value place = plus(base, transfer->offset);
	assign(path, transfer->base, plus(base, transfer->step));
	for (unsigned index = 0; transfer->is_of_words && index < transfer->count; index++) {
		unsigned number = transfer->registers[index];
		struct guessed_value *slot = number == X29 ? &path->fp_slot : &path->other_slot;
		if (transfer->is_load && number == X29)
			path->fp = unknown;
		if (base.origin == VALUE_UNKNOWN || (number != X29 && number != X30) ||
		    slot->origin == VALUE_KEPT)
			continue;
		if (transfer->is_load)
			*slot = plus(place, (int64_t)index * WORD);
		else if (!has_called(path) && slot->origin == VALUE_UNKNOWN)
			slot->origin = VALUE_KEPT;
		else if (number == X30)
			return PATH_FAILS;
	}
	return PATH_GOES_ON;
}

enum progress guess_follow(struct unwind_module *module, uint64_t address,
			   const struct instruction *instruction, struct guessed_path *path)
{
	uint32_t word = word_at(module, address);
	struct a64_transfer transfer;
	int64_t constant;
	if (word < 0x10000 || (word & 0xffe0001f) == A64_BRK) /* udf */
		return PATH_FAILS;
	/* Compilers take x16 or x17 for a call, and others for a switch. */
	if (instruction->flow == FLOW_INDIRECT_JUMP)
		return a64_rn(word) == X16 || a64_rn(word) == X17 ? PATH_RETURNS : PATH_FAILS;
	if (a64_decode_transfer(word, &transfer))
		return follow_transfer(path, &transfer);
	if (a64_adds_constant(word, &constant))
		assign(path, a64_rd(word), plus(value_of(path, a64_rn(word)), constant));
	/* These can change sp too: add or sub of a register, `and` with a constant, and addvl. */
	else if ((word & 0xbfe00000) == 0x8b200000 || (word & 0xff800000) == 0x92000000 ||
		 (word & 0xffa0f800) == 0x04205000)
		assign(path, a64_rd(word), unknown);
	return PATH_GOES_ON;
}

bool guess_is_end_of_call(struct unwind_module *module, uint64_t address)
{
	struct instruction call;
	return guess_decode(module, address + 1 - LENGTH, &call) && instruction_is_call(&call);
}

bool guess_is_end_of_system_call(struct unwind_module *module UNUSED, uint64_t address)
{
	return address % LENGTH == LENGTH - 1;
}

static int16_t find_slot(struct guessed_value place, struct guessed_value cfa)
{
	int64_t distance = (int64_t)place.offset - cfa.offset;
	if (place.origin == VALUE_UNKNOWN || place.origin == VALUE_KEPT)
		return UNWIND_SLOT_UNCHANGED;
	bool fits = place.origin == cfa.origin && distance % WORD == 0 && distance < 0 &&
		    distance / WORD >= INT16_MIN;
	return (int16_t)(fits ? distance / WORD : UNWIND_SLOT_LOST);
}

bool guess_conclude(const struct guessed_path *path, struct unwind_rule *rule)
{
	struct guessed_value cfa = path->sp;
	int16_t return_slot = find_slot(path->other_slot, cfa);
	if (cfa.origin == VALUE_UNKNOWN || cfa.offset < 0 ||
	    cfa.offset >> (UNWIND_OFFSET_BITS - 1) || return_slot == UNWIND_SLOT_LOST ||
	    (has_called(path) && path->other_slot.origin == VALUE_UNKNOWN))
		return false;
	*rule = (struct unwind_rule){ cfa.offset, UNWIND_GUESS,
				      cfa.origin == VALUE_FROM_SP ? UNWIND_BASE_SP : UNWIND_BASE_FP,
				      .fp_slot = find_slot(path->fp_slot, cfa),
				      .return_slot = return_slot };
	return true;
}

bool guess_is_in_musl_start(struct unwind_module *module, uint64_t address)
{
	/* Its static programs and its library share _start: mov x29, 0; mov x30, 0; mov x0, sp */
	if (!module->entry ||
	    !CODE_IS(module, module->entry, "\x1d\x00\x80\xd2\x1e\x00\x80\xd2\xe0\x03\x00\x91"))
		return false;
	/* A child of clone has no caller: ldp x1, x0, [sp], 16; blr x1 */
	if (CODE_IS(module, address - 2 * LENGTH, "\xe1\x03\xc1\xa8\x20\x00\x3f\xd6"))
		return true;
	/* The result stays in x0, where an int may be widened: sxtw x0, w0 */
	uint64_t next = address + (word_at(module, address) == 0x93407c00 ? LENGTH : 0);
	struct instruction call;
	return guess_decode(module, address - LENGTH, &call) && call.flow == FLOW_INDIRECT_CALL &&
	       guess_decode(module, next, &call) && call.flow == FLOW_CALL;
}
