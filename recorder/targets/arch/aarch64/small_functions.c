#include "recorder/targets/small_functions.h"

#include "recorder/agent/patches/instruction.h"

enum { MOST_INSTRUCTIONS = 64, MOST_LOCALS = 8, WORD = sizeof(uint64_t) };

/* Any number that is no address in a file can stand in for the stack pointer. */
#define STACK (1ULL << 62)

/*
 * What a variable holds is opaque, and stands for itself by a number made from its address. The
 * stack protector's value thus equals its copy.
 */
struct value {
	enum { UNKNOWN, KNOWN, OPAQUE } kind;
	uint64_t number;
};

struct machine {
	const struct elf_file *file;
	uint64_t next; /* the address of the next instruction */
	struct value registers[SP_OR_ZERO + 1];
	struct value difference; /* of the last comparison */
	struct local {
		uint64_t address;
		struct value value;
	} locals[MOST_LOCALS];
};

static struct value exactly(uint64_t number)
{
	return (struct value){ KNOWN, number };
}

/* For the instructions in which the number of sp stands for zero. */
static struct value get(const struct machine *machine, unsigned number)
{
	return number == SP_OR_ZERO ? exactly(0) : machine->registers[number];
}

static bool set(struct machine *machine, unsigned number, struct value value)
{
	if (number != SP_OR_ZERO)
		machine->registers[number] = value;
	return true;
}

/* Returns NULL unless the address is on the stack, and there is room for it. */
static struct value *local_at(struct machine *machine, struct value address)
{
	if (address.kind != KNOWN || address.number < STACK / 2)
		return NULL;
	for (struct local *local = machine->locals; local < machine->locals + MOST_LOCALS;
	     local++) {
		local->address = local->address ?: address.number;
		if (local->address == address.number)
			return &local->value;
	}
	return NULL;
}

static struct value load(struct machine *machine, struct value address)
{
	const struct value *local = local_at(machine, address);
	uint64_t pointer;
	if (local || address.kind == UNKNOWN)
		return local ? *local : address;
	return address.kind == KNOWN &&
			       read_constant_pointer(machine->file, address.number, &pointer)
		       ? exactly(pointer)
		       : (struct value){ OPAQUE, ~address.number * 3 };
}

/* Counters lie in memory that starts as zeros, where no text or pointer is ever read from. */
static bool store(struct machine *machine, struct value address, struct value value)
{
	struct value *local = local_at(machine, address);
	if (local)
		*local = value;
	return local ||
	       (address.kind == KNOWN && !elf_file_segment_at(machine->file, address.number));
}

static bool transfer_words(struct machine *machine, const struct a64_transfer *transfer)
{
	struct value address = machine->registers[transfer->base];
	address.number += transfer->offset;
	machine->registers[transfer->base].number += transfer->step;
	for (unsigned index = 0; index < transfer->count; index++, address.number += WORD) {
		unsigned number = transfer->registers[index];
		if (transfer->is_load)
			set(machine, number, load(machine, address));
		else if (!store(machine, address, get(machine, number)))
			return false;
	}
	return true;
}

static bool branch(struct machine *machine, struct value tested, bool if_zero, uint64_t target)
{
	if ((tested.number == 0) == if_zero)
		machine->next = target;
	return tested.kind == KNOWN;
}

/* Only its being 0 is of interest, so this also stands in for an exclusive or. */
static struct value subtract(struct value left, struct value right)
{
	bool are_same = left.kind && left.kind == right.kind && left.number == right.number;
	return are_same ? exactly(0) : (struct value){ 0 };
}

/* Returns false for an instruction that a function with a constant result has no need of. */
static bool step(struct machine *machine, uint32_t word, const struct instruction *instruction)
{
	struct a64_transfer transfer;
	int64_t constant;
	unsigned result = a64_rd(word);
	if (a64_is_adrp(word) || a64_is_adr(word))
		return set(machine, result, exactly(instruction->target));
	if ((word & 0xff000000) == A64_LDR_LITERAL)
		return set(machine, result, load(machine, exactly(instruction->target)));
	if ((word & 0x7fe00000) == 0x52800000) /* mov of a small constant */
		return set(machine, result, exactly(a64_bits(word, 5, 16)));
	if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov of a register */
		return set(machine, result, get(machine, a64_rm(word)));
	if ((word & 0xffe0fc00) == 0xeb000000 ||
	    (word & 0xffe0fc00) == 0xca000000) { /* subs, eor */
		machine->difference =
			subtract(get(machine, a64_rn(word)), get(machine, a64_rm(word)));
		return set(machine, result, machine->difference);
	}
	if (a64_adds_constant(word, &constant)) {
		machine->registers[result] = machine->registers[a64_rn(word)];
		machine->registers[result].number += constant;
		return true;
	}
	if (instruction->flow == FLOW_JUMP)
		return branch(machine, exactly(0), true, instruction->target);
	if ((word & 0xff00001e) == A64_B_IF) /* b.eq and b.ne */
		return branch(machine, machine->difference, !(word & 1), instruction->target);
	if ((word & 0xfe000000) == 0xb4000000) /* cbz and cbnz */
		return branch(machine, get(machine, result), !a64_bits(word, 24, 1),
			      instruction->target);
	return a64_is_hint(word) || (a64_decode_transfer(word, &transfer) && transfer.is_of_words &&
				     transfer_words(machine, &transfer));
}

struct error *function_constant_result(const struct elf_file *file, uint64_t function, bool *known,
				       uint64_t *result)
{
	*known = false;
	struct machine machine = { file, function, .registers[SP_OR_ZERO] = exactly(STACK) };
	for (int count = 0; count < MOST_INSTRUCTIONS; count++) {
		struct cursor code = elf_file_read(file, machine.next, INSTRUCTION_ALIGNMENT);
		struct instruction instruction;
		if (!instruction_decode(
			    (struct code_bytes){ code.at, cursor_left(&code), machine.next }, 0,
			    &instruction))
			break;
		machine.next += instruction.length;
		if (instruction.flow == FLOW_RETURN) {
			*known = machine.registers[0].kind == KNOWN;
			*result = machine.registers[0].number;
			break;
		}
		if (!step(&machine, a64_word(code.at), &instruction))
			break;
	}
	return NULL;
}
