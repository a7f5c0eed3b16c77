#include "common/unwind/exact_step.h"

#include "common/unwind/arch/x86_64/dwarf.h"

static bool take_register(const struct exact_walk *walk, uint64_t number, uint64_t *value)
{
	if (number >= UNWIND_REGISTER_COUNT || !(walk->known >> number & 1))
		return false;
	*value = walk->registers[number];
	return true;
}

static bool find_cfa(struct exact_walk *walk, const struct call_frame *frame, uint64_t *cfa)
{
	if (cursor_left(&frame->expression))
		return expression_evaluate(&walk->machine, frame->expression, NULL, cfa);
	if (!take_register(walk, frame->base_register, cfa))
		return false;
	*cfa += frame->offset;
	return true;
}

static bool find_saved(struct exact_walk *walk, size_t index, uint64_t cfa, uint64_t *value)
{
	const struct saved_register *saved = &walk->workspace.frame.saved[index];
	uint64_t number = followed_registers[index];
	uint64_t place = cfa + saved->offset;
	switch (saved->how) {
	case SAVED_UNCHANGED:
		*value = cfa;
		return index == FOLLOWED_SP ||
		       (index != FOLLOWED_RETURN && take_register(walk, number, value));
	case SAVED_IN_REGISTER:
		return take_register(walk, saved->number, value);
	case SAVED_IS_OFFSET:
		*value = place;
		return true;
	case SAVED_IS_EXPRESSION:
		return expression_evaluate(&walk->machine, saved->expression, &cfa, value);
	case SAVED_AT_EXPRESSION:
		return expression_evaluate(&walk->machine, saved->expression, &cfa, &place) &&
		       walk->read(walk->stack, place, (__u64 *)value);
	case SAVED_AT_OFFSET:
		/* CFI still names a slot after the epilogue has popped it. */
		if (place < walk->registers[DWARF_SP] && place < cfa && index != FOLLOWED_RETURN)
			return take_register(walk, number, value);
		return walk->read(walk->stack, place, (__u64 *)value);
	default:
		return false;
	}
}

/* Registers that callees need not save are taken to be unchanged, as debuggers do. */
static bool step(struct exact_walk *walk)
{
	struct rule_workspace *workspace = &walk->workspace;
	uint64_t address = walk->registers[DWARF_IP];
	uint64_t shift;
	uint64_t cfa;
	walk->machine.registers = walk->registers;
	walk->machine.known = walk->known;
	walk->machine.read = walk->read;
	walk->machine.memory = walk->stack;
	if (!walk->find_fde(walk->code, address, &workspace->fde, &shift) ||
	    !call_frame_at(&workspace->fde, address + shift, followed_registers, &workspace->frame,
			   &workspace->history) ||
	    !find_cfa(walk, &workspace->frame, &cfa))
		return false;

	uint32_t known = walk->known;
	for (size_t index = 0; index < CALL_FRAME_REGISTERS; index++) {
		uint32_t bit = 1U << followed_registers[index];
		bool is_found = find_saved(walk, index, cfa, &walk->restored[index]);
		known = is_found ? known | bit : known & ~bit;
		walk->restored[index] = is_found ? walk->restored[index] : 0;
	}
	for (size_t index = 0; index < CALL_FRAME_REGISTERS; index++)
		walk->registers[followed_registers[index]] = walk->restored[index];
	walk->known = known;
	return walk->registers[DWARF_SP] && walk->registers[DWARF_IP]--;
}

static void catch_up(struct exact_walk *walk, uint64_t sp, const struct unwind_thread *thread)
{
	if (walk->origin != thread->registers[UNWIND_BASE_SP]) {
		walk->origin = thread->registers[UNWIND_BASE_SP];
		for (size_t number = 0; number < UNWIND_REGISTER_COUNT; number++)
			walk->registers[number] = thread->registers[base_of_dwarf(number)];
		walk->known = (1U << UNWIND_REGISTER_COUNT) - 1;
	}
	for (int count = 0; walk->known && walk->registers[DWARF_SP] != sp; count++) {
		if (count == UNWIND_MAX_FRAMES || !step(walk))
			walk->known = 0;
	}
}

/* Rules give 0 for a register that they have lost. */
static void adopt(struct exact_walk *walk, uint64_t number, uint64_t value)
{
	if (value) {
		walk->registers[number] = value;
		walk->known |= 1U << number;
	}
}

enum unwind_result exact_step(struct exact_walk *walk, struct unwind_registers *registers,
			      const struct unwind_thread *thread)
{
	catch_up(walk, registers->sp, thread);
	adopt(walk, DWARF_IP, registers->ip);
	adopt(walk, DWARF_SP, registers->sp);
	adopt(walk, DWARF_BP, registers->fp);
	adopt(walk, DWARF_BX, registers->bx);
	if (!step(walk) || (walk->registers[DWARF_SP] == registers->sp &&
			    walk->registers[DWARF_IP] == registers->ip))
		return UNWIND_CUT;
	*registers =
		(struct unwind_registers){ walk->registers[DWARF_IP], walk->registers[DWARF_SP],
					   walk->registers[DWARF_BP], walk->registers[DWARF_BX] };
	return UNWIND_MORE;
}
