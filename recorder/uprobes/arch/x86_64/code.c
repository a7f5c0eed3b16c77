#include "recorder/targets/arch/x86_64/decoder.h"
#include "recorder/uprobes/imports.h"
#include "recorder/uprobes/reading.h"

enum { MAX_INSTRUCTION_SIZE = 15 };

struct disassembly {
	struct reading reading;
	struct decoder decoder;
	const cs_insn *instruction; /* the decoder's */
	bool follows_add; /* the instruction before this one added two registers */
};

static void disassembly_deinit(struct disassembly *state)
{
	decoder_deinit(&state->decoder);
	reading_deinit(&state->reading);
}

/* After a call that does not return, decoding could go astray. */
uint64_t measure_unmarked_part(struct binary *binary UNUSED, uint64_t start UNUSED)
{
	return 0;
}

static bool decode(struct disassembly *state, struct cursor *bytes, uint64_t *address)
{
	return decoder_next(&state->decoder, bytes, address);
}

static bool is_jump(const struct disassembly *state)
{
	return cs_insn_group(state->decoder.disassembler, state->instruction, CS_GRP_JUMP);
}

static const cs_x86_op *first_operand(const struct disassembly *state)
{
	return &state->instruction->detail->x86.operands[0];
}

/* The kernel emulates pushes, branches and nops. Anything else costs a second trap. */
static uint64_t find_cheapest_entry(struct disassembly *state, uint64_t start)
{
	uint64_t address = start;
	struct cursor bytes =
		elf_file_read(state->reading.binary->elf, address, 4 * MAX_INSTRUCTION_SIZE);
	while (decode(state, &bytes, &address)) {
		unsigned id = state->instruction->id;
		x86_op_type operand = first_operand(state)->type;
		if ((id == X86_INS_PUSH && operand == X86_OP_REG) ||
		    (is_jump(state) && operand == X86_OP_IMM))
			return state->instruction->address;
		/* Only these leave the arguments and the stack as they were. */
		if (id != X86_INS_ENDBR64 && id != X86_INS_TEST && id != X86_INS_CMP)
			break;
	}
	return start;
}

/* The name of what an indirect jump leads to, if it goes through the GOT. */
static const char *callee_of_indirect_jump(const struct disassembly *state)
{
	const cs_insn *jump = state->instruction;
	const cs_x86_op *operand = first_operand(state);
	if (operand->type != X86_OP_MEM || operand->mem.base != X86_REG_RIP)
		return NULL;
	return import_name(state->reading.binary->elf,
			   jump->address + jump->size + operand->mem.disp);
}

static const char *callee_of_stub(struct disassembly *state, uint64_t stub)
{
	struct cursor bytes = elf_file_read(state->reading.binary->elf, stub, 16);
	while (decode(state, &bytes, &stub)) {
		if (is_jump(state))
			return callee_of_indirect_jump(state);
	}
	return NULL;
}

/* A switch jumps to a table's address plus an offset from it, or through a table of its labels. */
static bool is_switch(const struct disassembly *state, struct part part)
{
	enum { LABELS_TRIED = 4 };

	const cs_x86_op *operand = first_operand(state);
	if (operand->type == X86_OP_REG)
		return state->follows_add;
	if (operand->mem.base != X86_REG_INVALID || operand->mem.scale != sizeof(uint64_t))
		return false;
	struct cursor table = elf_file_read(state->reading.binary->elf, operand->mem.disp,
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

static struct error *read_jump(struct disassembly *state, struct part part)
{
	struct function_exit exit = {
		.address = state->instruction->address,
		.kind = state->instruction->id == X86_INS_JMP ? EXIT_TAIL_CALL
							      : EXIT_CONDITIONAL_TAIL_CALL,
	};
	if (first_operand(state)->type != X86_OP_IMM) {
		exit.callee = callee_of_indirect_jump(state);
		state->reading.code->has_computed_jump |= !exit.callee;
		/* An indirect jump with the frame still set up can only be a switch. */
		if (!may_be_frameless(state->reading.binary, exit.address) ||
		    is_switch(state, part))
			return NULL;
		return reading_add_tail_call(&state->reading, exit);
	}

	struct function_jump jump = { exit.address, exit.address + state->instruction->size,
				      first_operand(state)->imm };
	if (binary_in_plt(state->reading.binary, jump.target))
		exit.callee = callee_of_stub(state, jump.target);
	return reading_add_jump(&state->reading, part, jump, exit);
}

static struct error *read_part(struct disassembly *state, struct part part)
{
	struct function_code *code = state->reading.code;
	size_t exits_before = code->exits.count;
	struct cursor bytes = elf_file_read(state->reading.binary->elf, part.start, part.size);
	uint64_t address = part.start;
	while (decode(state, &bytes, &address)) {
		struct function_exit exit = { .address = state->instruction->address,
					      .kind = EXIT_RETURN };
		if (is_jump(state))
			TRY(read_jump(state, part));
		else if (state->instruction->id == X86_INS_RET &&
			 may_be_frameless(state->reading.binary, exit.address))
			TRY(VECTOR_PUSH(&code->exits, exit));
		else if (state->instruction->id == X86_INS_RET)
			code->understood = false;
		state->follows_add = adds_registers(state->instruction);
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

struct error *function_code_read(struct binary *binary, uint64_t address,
				 struct function_code *code)
{
	struct disassembly state CLEANUP(
		disassembly_deinit) = { .reading = { .binary = binary, .code = code } };
	TRY(decoder_init(&state.decoder));
	state.instruction = state.decoder.instruction;

	*code = (struct function_code){ .start = address,
					.entry = find_cheapest_entry(&state, address),
					.understood = true };
	TRY(reading_add_part(&state.reading, address));
	for (size_t index = 0; index < state.reading.parts.count; index++)
		TRY(read_part(&state, state.reading.parts.items[index]));
	reading_finish(&state.reading);
	return NULL;
}
