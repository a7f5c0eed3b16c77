#include "recorder/uprobes/code.h"

#include "recorder/targets/arch/x86_64/decoder.h"
#include "recorder/uprobes/imports.h"

enum { MAX_PARTS = 64, MAX_PART_SIZE = 1 << 20, MAX_INSTRUCTION_SIZE = 15 };

/* A function's main body, its cold part, or a function that one of those jumps to. */
struct part {
	uint64_t start;
	uint64_t size;
};

struct reading {
	struct binary *binary;
	uint64_t function;
	struct function_code *code;
	struct decoder decoder;
	const cs_insn *instruction; /* the decoder's */
	bool follows_add; /* the instruction before this one added two registers */
	VECTOR(struct part) parts;
};

void function_code_deinit(struct function_code *code)
{
	vector_deinit(&code->exits);
	vector_deinit(&code->jumps);
}

static void reading_deinit(struct reading *reading)
{
	decoder_deinit(&reading->decoder);
	vector_deinit(&reading->parts);
}

static bool decode(struct reading *reading, struct cursor *bytes, uint64_t *address)
{
	return decoder_next(&reading->decoder, bytes, address);
}

static bool is_jump(const struct reading *reading)
{
	return cs_insn_group(reading->decoder.disassembler, reading->instruction, CS_GRP_JUMP);
}

static const cs_x86_op *first_operand(const struct reading *reading)
{
	return &reading->instruction->detail->x86.operands[0];
}

/* The kernel emulates pushes, branches and nops. Anything else costs a second trap. */
static uint64_t find_cheapest_entry(struct reading *reading)
{
	uint64_t address = reading->function;
	struct cursor bytes =
		elf_file_read(reading->binary->elf, address, 4 * MAX_INSTRUCTION_SIZE);
	while (decode(reading, &bytes, &address)) {
		unsigned id = reading->instruction->id;
		x86_op_type operand = first_operand(reading)->type;
		if ((id == X86_INS_PUSH && operand == X86_OP_REG) ||
		    (is_jump(reading) && operand == X86_OP_IMM))
			return reading->instruction->address;
		/* Only these leave the arguments and the stack as they were. */
		if (id != X86_INS_ENDBR64 && id != X86_INS_TEST && id != X86_INS_CMP)
			break;
	}
	return reading->function;
}

/* The name of what an indirect jump leads to, if it goes through the GOT. */
static const char *callee_of_indirect_jump(const struct reading *reading)
{
	const cs_insn *jump = reading->instruction;
	const cs_x86_op *operand = first_operand(reading);
	if (operand->type != X86_OP_MEM || operand->mem.base != X86_REG_RIP)
		return NULL;
	return import_name(reading->binary->elf, jump->address + jump->size + operand->mem.disp);
}

static const char *callee_of_stub(struct reading *reading, uint64_t stub)
{
	struct cursor bytes = elf_file_read(reading->binary->elf, stub, 16);
	while (decode(reading, &bytes, &stub)) {
		if (is_jump(reading))
			return callee_of_indirect_jump(reading);
	}
	return NULL;
}

static struct error *add_part(struct reading *reading, uint64_t address)
{
	VECTOR_FOR_EACH(part, &reading->parts) {
		if (address - part->start < part->size)
			return NULL;
	}
	struct part part;
	if (reading->parts.count < MAX_PARTS &&
	    binary_function_extent(reading->binary, address, &part.start, &part.size) &&
	    part.size <= MAX_PART_SIZE)
		return VECTOR_PUSH(&reading->parts, part);
	reading->code->understood = false;
	return NULL;
}

/* Where there is CFI for the address, it must agree that the frame is gone. */
static bool may_be_frameless(struct binary *binary, uint64_t address)
{
	struct fde description;
	return rule_is_frameless(binary_rule(binary, address)) ||
	       !eh_frame_find(binary_frames(binary), address, &description);
}

/* A switch jumps to a table's address plus an offset from it, or through a table of its labels. */
static bool is_switch(const struct reading *reading, struct part part)
{
	enum { LABELS_TRIED = 4 };

	const cs_x86_op *operand = first_operand(reading);
	if (operand->type == X86_OP_REG)
		return reading->follows_add;
	if (operand->mem.base != X86_REG_INVALID || operand->mem.scale != sizeof(uint64_t))
		return false;
	struct cursor table = elf_file_read(reading->binary->elf, operand->mem.disp,
					    LABELS_TRIED * sizeof(uint64_t));
	while (cursor_left(&table) >= sizeof(uint64_t)) {
		if (cursor_unsigned(&table, sizeof(uint64_t)) - part.start - 1 < part.size - 1)
			return true;
	}
	return false;
}

static bool adds_registers(const cs_insn *instruction)
{
	const cs_x86_op *operands = instruction->detail->x86.operands;
	return instruction->id == X86_INS_ADD && operands[0].type == X86_OP_REG &&
	       operands[1].type == X86_OP_REG;
}

/* A library calls even its own exported functions through the PLT, and those are followed. */
static struct error *add_tail_call(struct reading *reading, struct function_exit exit)
{
	const struct elf_symbol *symbols;
	size_t count;
	TRY(elf_file_functions(reading->binary->elf, &symbols, &count));
	for (size_t index = 0; exit.callee && index < count; index++) {
		if (!symbols[index].indirect && !symbols[index].local &&
		    strcmp(symbols[index].name, exit.callee) == 0) {
			reading->code->restarts |= symbols[index].address == reading->function;
			return add_part(reading, symbols[index].address);
		}
	}
	return VECTOR_PUSH(&reading->code->exits, exit);
}

/* The name of a function that starts there and whose end is unknown, as is usual in assembly. */
static struct error *name_endless_function(struct binary *binary, uint64_t address,
					   const char **name)
{
	uint64_t start;
	uint64_t size;
	if (binary_function_extent(binary, address, &start, &size))
		return NULL;
	const struct elf_symbol *symbols;
	size_t count;
	TRY(elf_file_functions(binary->elf, &symbols, &count));
	for (size_t index = 0; index < count; index++) {
		if (symbols[index].address == address && !symbols[index].local)
			*name = symbols[index].name;
	}
	return NULL;
}

static struct error *read_jump(struct reading *reading, struct part part)
{
	struct function_exit exit = {
		.address = reading->instruction->address,
		.kind = reading->instruction->id == X86_INS_JMP ? EXIT_TAIL_CALL
								: EXIT_CONDITIONAL_TAIL_CALL,
	};
	if (first_operand(reading)->type != X86_OP_IMM) {
		exit.callee = callee_of_indirect_jump(reading);
		reading->code->has_computed_jump |= !exit.callee;
		/* An indirect jump with the frame still set up can only be a switch. */
		if (!may_be_frameless(reading->binary, exit.address) || is_switch(reading, part))
			return NULL;
		return add_tail_call(reading, exit);
	}

	uint64_t target = first_operand(reading)->imm;
	TRY(VECTOR_PUSH(&reading->code->jumps,
			(struct function_jump){
				exit.address, exit.address + reading->instruction->size, target }));
	reading->code->restarts |= target == reading->function;
	if (reading->function < target && target <= reading->code->entry)
		reading->code->entry = reading->function; /* or a loop would hit it again */
	if (target - part.start < part.size)
		return NULL;
	if (binary_in_plt(reading->binary, target)) {
		exit.callee = callee_of_stub(reading, target);
		return add_tail_call(reading, exit);
	}
	TRY(name_endless_function(reading->binary, target, &exit.callee));
	return exit.callee ? VECTOR_PUSH(&reading->code->exits, exit) : add_part(reading, target);
}

static struct error *read_part(struct reading *reading, struct part part)
{
	struct function_code *code = reading->code;
	size_t exits_before = code->exits.count;
	struct cursor bytes = elf_file_read(reading->binary->elf, part.start, part.size);
	uint64_t address = part.start;
	while (decode(reading, &bytes, &address)) {
		struct function_exit exit = { reading->instruction->address, EXIT_RETURN, NULL };
		if (is_jump(reading))
			TRY(read_jump(reading, part));
		else if (reading->instruction->id == X86_INS_RET &&
			 may_be_frameless(reading->binary, exit.address))
			TRY(VECTOR_PUSH(&code->exits, exit));
		else if (reading->instruction->id == X86_INS_RET)
			code->understood = false;
		reading->follows_add = adds_registers(reading->instruction);
	}

	/*
	 * Code that does not decode to its end may hold data, and a breakpoint in data or within an
	 * instruction does harm. So none of its exits is probed.
	 */
	if (address != part.start + part.size) {
		code->exits.count = exits_before;
		code->understood = false;
	}
	return NULL;
}

static const char *find_sole_callee(struct reading *reading)
{
	const struct function_code *code = reading->code;
	uint64_t address = reading->function;
	struct cursor bytes = elf_file_read(reading->binary->elf, address, MAX_INSTRUCTION_SIZE);
	if (!decode(reading, &bytes, &address) || reading->instruction->id != X86_INS_ENDBR64)
		address = reading->function;
	const struct function_exit *exit = code->exits.count == 1 ? code->exits.items : NULL;
	return exit && exit->kind == EXIT_TAIL_CALL && exit->address == address ? exit->callee
										: NULL;
}

struct error *function_code_read(struct binary *binary, uint64_t address,
				 struct function_code *code)
{
	struct reading reading CLEANUP(reading_deinit) = { binary, address, code,
							   .instruction = NULL };
	TRY(decoder_init(&reading.decoder));
	reading.instruction = reading.decoder.instruction;

	*code = (struct function_code){ .start = address,
					.entry = find_cheapest_entry(&reading),
					.understood = true };
	TRY(add_part(&reading, address));
	for (size_t index = 0; index < reading.parts.count; index++)
		TRY(read_part(&reading, reading.parts.items[index]));
	code->stands_for = find_sole_callee(&reading);
	return NULL;
}
