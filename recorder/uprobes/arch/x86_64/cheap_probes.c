#include "recorder/uprobes/cheap_probes.h"

#include "recorder/targets/arch/x86_64/decoder.h"

/* The general registers, as instructions number them. */
enum { AX, CX, DX, BX, SP, BP, SI, DI, REGISTER_COUNT = 16, NO_REGISTER = REGISTER_COUNT };

enum { WORD = sizeof(uint64_t), MAX_STRETCH = 256 };

/* Any part of a register gives the number of the whole. */
static unsigned register_number(const cs_x86_op *operand)
{
#define OLD(name)                                                                                  \
	{                                                                                          \
		X86_REG_R##name##X, X86_REG_E##name##X, X86_REG_##name##X, X86_REG_##name##L,      \
			X86_REG_##name##H                                                          \
	}
#define INDEX(name)                                                                                \
	{                                                                                          \
		X86_REG_R##name, X86_REG_E##name, X86_REG_##name, X86_REG_##name##L                \
	}
#define NEW(name)                                                                                  \
	{                                                                                          \
		X86_REG_R##name, X86_REG_R##name##D, X86_REG_R##name##W, X86_REG_R##name##B        \
	}
	static const x86_reg parts[REGISTER_COUNT][5] = {
		OLD(A), OLD(C), OLD(D),	 OLD(B),  INDEX(SP), INDEX(BP), INDEX(SI), INDEX(DI),
		NEW(8), NEW(9), NEW(10), NEW(11), NEW(12),   NEW(13),	NEW(14),   NEW(15),
	};

	for (unsigned number = 0; operand->type == X86_OP_REG && number < REGISTER_COUNT;
	     number++) {
		for (size_t part = 0; part < ARRAY_LENGTH(parts[0]); part++) {
			if (parts[number][part] == operand->reg)
				return number;
		}
	}
	return NO_REGISTER;
}

static bool changes_only_flags(const cs_insn *instruction)
{
	unsigned id = instruction->id;
	return id == X86_INS_ENDBR64 || id == X86_INS_NOP || id == X86_INS_TEST ||
	       id == X86_INS_CMP;
}

/* Capstone's own lists of what an instruction writes have holes, so only these are trusted. */
static bool changes_only_first_operand(const cs_insn *instruction)
{
	static const unsigned ids[] = {
		X86_INS_MOV, X86_INS_MOVABS, X86_INS_MOVZX, X86_INS_MOVSX, X86_INS_MOVSXD,
		X86_INS_LEA, X86_INS_ADD,    X86_INS_SUB,   X86_INS_INC,   X86_INS_DEC,
		X86_INS_AND, X86_INS_OR,     X86_INS_XOR,   X86_INS_NEG,   X86_INS_NOT,
		X86_INS_SHL, X86_INS_SHR,    X86_INS_SAR,
	};

	for (size_t index = 0; index < ARRAY_LENGTH(ids); index++) {
		if (instruction->id == ids[index])
			return true;
	}
	return false;
}

/* Whether all the ways into each of the function's instructions are known. */
static bool has_known_paths(const struct function_code *code)
{
	return code->understood && !code->has_computed_jump;
}

static const struct function_jump *jump_at(const struct function_code *code, uint64_t address)
{
	VECTOR_FOR_EACH(jump, &code->jumps) {
		if (jump->address == address)
			return jump;
	}
	return NULL;
}

static bool keeps_arguments(const cs_insn *instruction, unsigned arguments)
{
	static const unsigned in_order[] = { DI, SI, DX, CX, 8, 9 };

	if (!changes_only_first_operand(instruction))
		return changes_only_flags(instruction);
	unsigned written = register_number(instruction->detail->x86.operands);
	for (size_t index = 0; index < MIN(arguments, ARRAY_LENGTH(in_order)); index++) {
		if (written == in_order[index])
			return false;
	}
	return written != NO_REGISTER && written != SP;
}

struct error *find_late_entry(struct binary *binary, const struct function_code *code,
			      unsigned arguments, uint64_t *entry)
{
	*entry = code->entry;
	uint64_t start;
	uint64_t size;
	if (!has_known_paths(code) || !binary_function_extent(binary, code->start, &start, &size))
		return NULL;
	struct decoder decoder CLEANUP(decoder_deinit) = { 0 };
	TRY(decoder_init(&decoder));
	const cs_insn *instruction = decoder.instruction;
	uint64_t address = code->start;
	struct cursor bytes =
		elf_file_read(binary->elf, address, MIN(start + size - address, MAX_STRETCH));
	do {
		if (!decoder_next(&decoder, &bytes, &address))
			return NULL;
	} while (keeps_arguments(instruction, arguments));

	bool pushes = instruction->id == X86_INS_PUSH &&
		      register_number(instruction->detail->x86.operands) != NO_REGISTER;
	if (!pushes && !jump_at(code, instruction->address))
		return NULL;
	VECTOR_FOR_EACH(jump, &code->jumps) {
		if (code->start < jump->target && jump->target <= instruction->address)
			return NULL;
	}
	*entry = instruction->address;
	return NULL;
}

/* Where each register's value was when the branch was passed. */
struct origins {
	struct origin {
		enum { COMPUTED, IN_REGISTER, ON_STACK } kind;
		uint64_t place; /* a register's number, or words above the stack pointer */
	} of[REGISTER_COUNT];
	uint64_t popped_words;
};

/* False if the instruction's effect is not known. */
static bool follow(struct origins *origins, const cs_insn *instruction)
{
	const cs_x86_op *operands = instruction->detail->x86.operands;
	if (changes_only_flags(instruction))
		return true;
	unsigned written = register_number(&operands[0]);
	bool is_whole = operands[0].size == WORD;
	if (written == SP) {
		if (instruction->id != X86_INS_ADD || !is_whole || operands[1].type != X86_OP_IMM ||
		    operands[1].imm < 0 || operands[1].imm % WORD)
			return false;
		origins->popped_words += operands[1].imm / WORD;
		return true;
	}
	if (instruction->id == X86_INS_POP && written != NO_REGISTER && is_whole) {
		origins->of[written] = (struct origin){ ON_STACK, origins->popped_words++ };
		return true;
	}
	if (!changes_only_first_operand(instruction))
		return false;
	if (written == NO_REGISTER)
		return operands[0].type == X86_OP_MEM && operands[0].mem.base != X86_REG_RSP;
	unsigned read = instruction->id == X86_INS_MOV && is_whole ? register_number(&operands[1])
								   : NO_REGISTER;
	origins->of[written] = read == NO_REGISTER || read == SP ? (struct origin){ COMPUTED, 0 }
								 : origins->of[read];
	return true;
}

/* False unless the caller's value of the register is still in it, or in a slot that can be named.
 */
static bool find_saved(const struct origins *origins, unsigned number, unsigned *slot)
{
	struct origin origin = origins->of[number];
	*slot = origin.kind == ON_STACK ? origins->popped_words - origin.place : 0;
	return origin.kind == ON_STACK ? *slot <= EARLY_EXIT_MAX_SLOT
				       : origin.kind == IN_REGISTER && origin.place == number;
}

/* Follows the straight code from `address` to the return instruction, and fills in the way. */
static bool trace_to_return(struct decoder *decoder, struct binary *binary, uint64_t address,
			    uint64_t return_instruction, union early_exit *way)
{
	struct origins origins = { .popped_words = 0 };
	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		origins.of[number] = (struct origin){ IN_REGISTER, number };
	struct cursor bytes = elf_file_read(binary->elf, address, return_instruction - address);
	while (address < return_instruction) {
		if (!decoder_next(decoder, &bytes, &address) ||
		    !follow(&origins, decoder->instruction))
			return false;
	}
	unsigned fp_slot;
	unsigned bx_slot;
	if (origins.of[AX].kind != IN_REGISTER || origins.popped_words > EARLY_EXIT_MAX_WORDS ||
	    !find_saved(&origins, BP, &fp_slot) || !find_saved(&origins, BX, &bx_slot))
		return false;
	way->result = origins.of[AX].place;
	way->frame_words = origins.popped_words;
	way->fp_slot = fp_slot;
	way->bx_slot = bx_slot;
	return true;
}

/* Reads the condition from the opcode. False for a form that the kernel may not emulate. */
static bool read_condition(struct binary *binary, uint64_t jump, union early_exit *way)
{
	enum { SHORT_IF = 0x70, ESCAPE = 0x0f, NEAR_IF = 0x80, NEAR = 0xe9, SHORT = 0xeb };

	struct cursor bytes = elf_file_read(binary->elf, jump, 2);
	uint8_t first = cursor_byte(&bytes);
	uint8_t second = cursor_byte(&bytes);
	if (first == NEAR || first == SHORT)
		way->condition = EARLY_EXIT_ALWAYS;
	else if ((first & 0xf0) == SHORT_IF)
		way->condition = first & 0xf;
	else if (first == ESCAPE && (second & 0xf0) == NEAR_IF)
		way->condition = second & 0xf;
	else
		return false;
	return true;
}

/* The last jump before the address, in the same part of the function, or NULL. */
static const struct function_jump *jump_before(struct binary *binary,
					       const struct function_code *code, uint64_t address)
{
	uint64_t start;
	uint64_t size;
	const struct function_jump *last = NULL;
	if (!binary_function_extent(binary, address, &start, &size))
		return NULL;
	VECTOR_FOR_EACH(jump, &code->jumps) {
		if (start <= jump->address && jump->address < address &&
		    (!last || jump->address > last->address))
			last = jump;
	}
	return last;
}

/*
 * A probe on a conditional jump also fires when the call goes on, so only one that is passed on the
 * way to the return is taken, and none that closes a loop.
 */
static bool describe_way(struct decoder *decoder, struct binary *binary,
			 const struct function_code *code, const struct function_jump *jump,
			 bool is_taken, uint64_t return_instruction, union early_exit *way)
{
	/* An entry probe may stand on the first jump, and two probes fire in no set order. */
	if (!jump_before(binary, code, jump->address) ||
	    !read_condition(binary, jump->address, way))
		return false;
	if (way->condition == EARLY_EXIT_ALWAYS ? !is_taken
						: is_taken || jump->target <= jump->address)
		return false;
	return trace_to_return(decoder, binary, is_taken ? jump->target : jump->next,
			       return_instruction, way);
}

struct error *find_early_exits(struct binary *binary, const struct function_code *code,
			       const struct function_exit *exit, early_exit_probes *probes)
{
	probes->count = 0;
	const struct function_jump *last = jump_before(binary, code, exit->address);
	if (!has_known_paths(code) || !last || exit->address - last->next > MAX_STRETCH)
		return NULL;
	struct decoder decoder CLEANUP(decoder_deinit) = { 0 };
	TRY(decoder_init(&decoder));

	/* Control comes into the stretch after the last jump by passing that, or by another. */
	VECTOR_FOR_EACH(jump, &code->jumps) {
		bool is_taken = last->next <= jump->target && jump->target <= exit->address;
		if (!is_taken && jump != last)
			continue;
		struct early_exit_probe probe = { .address = jump->address };
		if (!describe_way(&decoder, binary, code, jump, is_taken, exit->address,
				  &probe.way)) {
			probes->count = 0;
			return NULL;
		}
		TRY(VECTOR_PUSH(probes, probe));
	}
	return NULL;
}
