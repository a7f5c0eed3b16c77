#include "common/unwind/exact_step.h"

#include UNWIND_DWARF_HEADER

static uint64_t bit_of(uint64_t number)
{
	return 1ULL << number;
}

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
	uint64_t number = walk->followed[index];
	uint64_t place = cfa + saved->offset;
	switch (saved->how) {
	case SAVED_UNCHANGED:
		*value = cfa;
		return index == FOLLOWED_SP ||
		       (number != DWARF_IP && take_register(walk, number, value));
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

static uint64_t restored_register(size_t index)
{
	return index == FOLLOWED_RETURN ? DWARF_IP : followed_registers[index];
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
	if (!walk->find_fde(walk->code, address, &workspace->fde, &shift))
		return false;
	memcpy(walk->followed, followed_registers, sizeof(followed_registers));
	walk->followed[FOLLOWED_RETURN] = workspace->fde.return_register;
	if (!call_frame_at(&workspace->fde, address + shift, walk->followed, &workspace->frame,
			   &workspace->history) ||
	    !find_cfa(walk, &workspace->frame, &cfa))
		return false;

	/* The call has overwritten the link register, if there is one. */
	uint64_t known = walk->known & ~bit_of(followed_registers[FOLLOWED_RETURN]);
	for (size_t index = 0; index < CALL_FRAME_REGISTERS; index++) {
		bool is_found = find_saved(walk, index, cfa, &walk->restored[index]);
		known = is_found ? known | bit_of(restored_register(index))
				 : known & ~bit_of(restored_register(index));
		walk->restored[index] = is_found ? walk->restored[index] : 0;
	}
	for (size_t index = 0; index < CALL_FRAME_REGISTERS; index++)
		walk->registers[restored_register(index)] = walk->restored[index];
	walk->known = known;
	walk->registers[DWARF_IP] = unwind_code_address(walk->registers[DWARF_IP]);
	return walk->registers[DWARF_SP] && walk->registers[DWARF_IP]--;
}

static void catch_up(struct exact_walk *walk, uint64_t sp, const struct unwind_thread *thread)
{
	if (walk->origin != thread->registers[UNWIND_BASE_SP]) {
		walk->origin = thread->registers[UNWIND_BASE_SP];
		for (size_t number = 0; number < UNWIND_REGISTER_COUNT; number++)
			walk->registers[number] = thread->registers[base_of_dwarf(number)];
		walk->known = bit_of(UNWIND_REGISTER_COUNT) - 1;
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
		walk->known |= bit_of(number);
	}
}

enum unwind_result exact_step(struct exact_walk *walk, struct unwind_registers *registers,
			      const struct unwind_thread *thread)
{
	catch_up(walk, registers->sp, thread);
	adopt(walk, DWARF_IP, registers->ip);
	adopt(walk, DWARF_SP, registers->sp);
	adopt(walk, DWARF_FP, registers->fp);
	adopt(walk, DWARF_FOURTH, fourth_register(registers));
	if (!step(walk) || (walk->registers[DWARF_SP] == registers->sp &&
			    walk->registers[DWARF_IP] == registers->ip))
		return UNWIND_CUT;
	*registers = registers_after_call(walk->registers);
	return UNWIND_MORE;
}
