#include "recorder/targets/small_functions.h"

#include <string.h>

#include "recorder/targets/arch/x86_64/decoder.h"

enum { MOST_INSTRUCTIONS = 48, LONGEST_INSTRUCTION = 15, MOST_LOCALS = 4 };

/* The stack protector's value lies at this offset from fs. Any number can stand in for it. */
enum { CANARY_OFFSET = 0x28, CANARY = -1 };

enum { RAX, RCX, RDX, REGISTER_COUNT };

struct value {
	bool known;
	uint64_t number;
};

/*
 * Compilers work out a lone result in rax, and without optimisation pass it through a local. The
 * stack protector and the counters of --coverage take two more registers and another local.
 */
struct machine {
	const struct elf_file *file;
	uint64_t next; /* the address of the next instruction */
	struct value registers[REGISTER_COUNT];
	struct value difference; /* of the last comparison */
	struct local {
		x86_reg base;
		int64_t offset;
		struct value value;
	} locals[MOST_LOCALS];
};

static bool is_register(const cs_x86_op *operand, x86_reg name)
{
	return operand->type == X86_OP_REG && operand->reg == name;
}

static bool is_plain_memory(const cs_x86_op *operand)
{
	return operand->type == X86_OP_MEM && operand->mem.index == X86_REG_INVALID &&
	       operand->mem.segment == X86_REG_INVALID;
}

/* Returns NULL unless the operand is a register that the machine has, or its lower half. */
static struct value *register_of(struct machine *machine, const cs_x86_op *operand)
{
	static const x86_reg names[REGISTER_COUNT][2] = {
		[RAX] = { X86_REG_RAX, X86_REG_EAX },
		[RCX] = { X86_REG_RCX, X86_REG_ECX },
		[RDX] = { X86_REG_RDX, X86_REG_EDX },
	};
	for (int index = 0; index < REGISTER_COUNT; index++) {
		if (is_register(operand, names[index][0]) || is_register(operand, names[index][1]))
			return &machine->registers[index];
	}
	return NULL;
}

/* Returns NULL unless the operand is a word on the stack, and there is room for it. */
static struct value *local_of(struct machine *machine, const cs_x86_op *operand)
{
	if (!is_plain_memory(operand) || operand->size != sizeof(uint64_t) ||
	    (operand->mem.base != X86_REG_RBP && operand->mem.base != X86_REG_RSP))
		return NULL;
	for (struct local *local = machine->locals; local < machine->locals + MOST_LOCALS;
	     local++) {
		if (local->base == X86_REG_INVALID)
			*local = (struct local){ operand->mem.base, .offset = operand->mem.disp };
		if (local->base == operand->mem.base && local->offset == operand->mem.disp)
			return &local->value;
	}
	return NULL;
}

static bool move_stack_pointer(struct machine *machine)
{
	memset(machine->locals, 0, sizeof(machine->locals));
	return true;
}

static struct value address_of(struct machine *machine, const cs_x86_op *operand)
{
	if (!is_plain_memory(operand))
		return (struct value){ 0 };
	uint64_t distance = operand->mem.disp;
	const struct value *base =
		register_of(machine, &(cs_x86_op){ .type = X86_OP_REG, .reg = operand->mem.base });
	if (base)
		return (struct value){ base->known, base->number + distance };
	if (operand->mem.base == X86_REG_RIP)
		return (struct value){ true, machine->next + distance };
	return (struct value){ operand->mem.base == X86_REG_INVALID, distance };
}

static struct value value_of(struct machine *machine, const cs_x86_op *operand)
{
	if (operand->type == X86_OP_IMM)
		return (struct value){ true, operand->imm };
	if (operand->size != sizeof(uint64_t))
		return (struct value){ 0 };
	const struct value *held = register_of(machine, operand) ?: local_of(machine, operand);
	if (held)
		return *held;
	if (operand->type == X86_OP_MEM && operand->mem.segment == X86_REG_FS)
		return (struct value){ operand->mem.disp == CANARY_OFFSET, CANARY };
	struct value address = address_of(machine, operand);
	address.known = address.known &&
			read_constant_pointer(machine->file, address.number, &address.number);
	return address;
}

/* Counters lie in memory that starts as zeros, where no text or pointer is ever read from. */
static bool store(struct machine *machine, const cs_x86_op *operand, struct value value)
{
	struct value *held = register_of(machine, operand) ?: local_of(machine, operand);
	if (held) {
		*held = value;
		return true;
	}
	struct value address = address_of(machine, operand);
	return address.known && !elf_file_segment_at(machine->file, address.number);
}

static struct value subtract(struct value left, struct value right)
{
	return (struct value){ left.known && right.known, left.number - right.number };
}

/* Returns false for an instruction that a function with a constant result has no need of. */
static bool step(struct machine *machine, const cs_insn *instruction)
{
	static const struct value unknown = { 0 };
	const cs_x86_op *first = &instruction->detail->x86.operands[0];
	const cs_x86_op *second = first + 1;
	switch (instruction->id) {
	case X86_INS_ENDBR64:
	case X86_INS_NOP:
		return true;
	case X86_INS_PUSH:
	case X86_INS_LEAVE:
		return move_stack_pointer(machine);
	case X86_INS_POP:
		return move_stack_pointer(machine) &&
		       (is_register(first, X86_REG_RBP) || store(machine, first, unknown));
	case X86_INS_JMP:
		machine->next = first->imm;
		return first->type == X86_OP_IMM;
	case X86_INS_JE:
	case X86_INS_JNE:
		if ((machine->difference.number == 0) == (instruction->id == X86_INS_JE))
			machine->next = first->imm;
		return machine->difference.known;
	case X86_INS_CMP:
		machine->difference = subtract(value_of(machine, first), value_of(machine, second));
		return true;
	case X86_INS_SUB:
	case X86_INS_ADD:
	case X86_INS_INC:
		machine->difference =
			instruction->id == X86_INS_SUB
				? subtract(value_of(machine, first), value_of(machine, second))
				: unknown;
		return is_register(first, X86_REG_RSP) ? move_stack_pointer(machine)
						       : store(machine, first, unknown);
	case X86_INS_XOR:
		machine->difference = unknown;
		return first->type == X86_OP_REG && is_register(second, first->reg) &&
		       store(machine, first, (struct value){ true, 0 });
	case X86_INS_LEA:
		return store(machine, first, address_of(machine, second));
	case X86_INS_MOV:
	case X86_INS_MOVABS:
		return (is_register(first, X86_REG_RBP) && is_register(second, X86_REG_RSP)) ||
		       store(machine, first, value_of(machine, second));
	default:
		return false;
	}
}

struct error *function_constant_result(const struct elf_file *file, uint64_t function, bool *known,
				       uint64_t *result)
{
	*known = false;
	struct decoder decoder CLEANUP(decoder_deinit) = { 0 };
	TRY(decoder_init(&decoder));
	struct machine machine = { .file = file, .next = function };
	for (int count = 0; count < MOST_INSTRUCTIONS; count++) {
		struct cursor code = elf_file_read(file, machine.next, LONGEST_INSTRUCTION);
		if (!decoder_next(&decoder, &code, &machine.next))
			break;
		if (decoder.instruction->id == X86_INS_RET) {
			*known = machine.registers[RAX].known;
			*result = machine.registers[RAX].number;
			break;
		}
		if (!step(&machine, decoder.instruction))
			break;
	}
	return NULL;
}
