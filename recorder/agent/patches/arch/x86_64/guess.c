/* A path's `other_slot` is that of rbx. */
#include "recorder/agent/patches/guess_steps.h"

/* As instructions number them. */
enum { REGISTER_BX = 3, REGISTER_SP, REGISTER_BP, NO_REGISTER = -1 };

static const struct guessed_value unknown = { VALUE_UNKNOWN, 0 };

static struct guessed_value value_of(const struct guessed_path *path, int number)
{
	return number == REGISTER_SP ? path->sp : number == REGISTER_BP ? path->fp : unknown;
}

static void assign(struct guessed_path *path, int number, struct guessed_value value)
{
	if (number == REGISTER_SP)
		path->sp = value;
	else if (number == REGISTER_BP)
		path->fp = value;
}

static void load(struct guessed_path *path, int number, struct guessed_value place)
{
	if (number == REGISTER_BP)
		path->fp_slot = place;
	else if (number == REGISTER_BX)
		path->other_slot = place;
	assign(path, number, unknown);
}

static void pop(struct guessed_path *path, int number)
{
	struct guessed_value top = path->sp;
	path->sp = plus(top, 8);
	load(path, number, top);
}

static int64_t take_signed(struct cursor *code, bool is_short)
{
	return is_short ? (int8_t)cursor_byte(code) : (int32_t)cursor_unsigned(code, 4);
}

/* The address that an operand in memory stands for. */
static struct guessed_value take_address(const struct guessed_path *path, uint8_t rex,
					 uint8_t modrm, struct cursor *code)
{
	enum { NO_INDEX = 4 };

	int mode = modrm >> 6;
	int base = modrm & 7;
	if (base == REGISTER_SP) {
		uint8_t scaled = cursor_byte(code);
		if ((scaled >> 3 & 7) != NO_INDEX || rex & 2)
			return unknown;
		base = scaled & 7;
	}
	if (rex & 1 || (!mode && base == REGISTER_BP))
		return unknown;
	return plus(value_of(path, base), mode ? take_signed(code, mode == 1) : 0);
}

/* For an instruction on 64 bits that has a ModRM byte. */
static void follow_operands(struct guessed_path *path, uint8_t rex, uint8_t opcode,
			    struct cursor code)
{
	enum { ADD = 0, SUBTRACT = 5, COMPARE = 7 };

	uint8_t modrm = cursor_byte(&code);
	int extension = modrm >> 3 & 7;
	int first = extension | (rex & 4) << 1;
	int second = modrm >> 6 == 3 ? (modrm & 7) | (rex & 1) << 3 : NO_REGISTER;
	if (opcode == 0x81 || opcode == 0x83) {
		int64_t constant = take_signed(&code, opcode == 0x83);
		if (extension == ADD || extension == SUBTRACT)
			assign(path, second,
			       plus(value_of(path, second),
				    extension == ADD ? constant : -constant));
		else if (extension != COMPARE)
			assign(path, second, unknown);
	} else if (opcode == 0x89) {
		assign(path, second, value_of(path, first));
	} else if (opcode == 0x8b && second != NO_REGISTER) {
		assign(path, first, value_of(path, second));
	} else if (opcode == 0x8b) {
		load(path, first, take_address(path, rex, modrm, &code));
	} else if (opcode == 0x8d) {
		assign(path, first, take_address(path, rex, modrm, &code));
	} else if (opcode < COMPARE << 3 && (opcode & 5) == 1) {
		/* These are add, or, adc, sbb, and, sub and xor, each in both directions. */
		assign(path, opcode & 2 ? first : second, unknown);
	}
}

static void follow(struct guessed_path *path, struct cursor code)
{
	uint8_t opcode = cursor_byte(&code);
	uint8_t rex = (opcode & 0xf0) == 0x40 ? opcode : 0;
	opcode = rex ? cursor_byte(&code) : opcode;
	bool pushes_operand = opcode == 0xff && cursor_left(&code) && (code.at[0] >> 3 & 7) == 6;
	if ((opcode & 0xf8) == 0x50 || opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
	    pushes_operand) {
		path->sp = plus(path->sp, -8);
	} else if ((opcode & 0xf8) == 0x58) {
		pop(path, (opcode & 7) | (rex & 1) << 3);
	} else if (opcode == 0x8f || opcode == 0x9d) {
		pop(path, NO_REGISTER);
	} else if (opcode == 0xc9) { /* leave */
		path->sp = path->fp;
		pop(path, REGISTER_BP);
	} else if (rex & 8) {
		follow_operands(path, rex, opcode, code);
	}
}

bool guess_is_end_of_system_call(struct unwind_module *module, uint64_t address)
{
	return CODE_IS(module, address - 1, "\x0f\x05");
}

/* Only the code can tell such an address from others. */
bool guess_is_end_of_call(struct unwind_module *module, uint64_t address)
{
	enum { LONGEST_CALL = 7 };

	for (uint64_t length = 2; length <= LONGEST_CALL; length++) {
		struct instruction call;
		if (!guess_decode(module, address + 1 - length, &call) || call.length != length)
			continue;
		if (call.flow == FLOW_INDIRECT_CALL ||
		    (call.flow == FLOW_CALL && guess_decode(module, call.target, &call)))
			return true;
	}
	return false;
}

/* A word below the stack pointer is one that the path itself has pushed, which steps know. */
static int8_t slot_of(struct guessed_value place, struct guessed_value cfa)
{
	int64_t distance = (int64_t)place.offset - cfa.offset;
	bool fits = place.origin == cfa.origin && distance % 8 == 0 && distance < 0 &&
		    distance / 8 >= INT8_MIN;
	return (int8_t)(fits ? distance / 8 : UNWIND_SLOT_UNCHANGED);
}

bool guess_conclude(const struct guessed_path *path, struct unwind_rule *rule)
{
	struct guessed_value cfa = plus(path->sp, 8);
	if (cfa.origin == VALUE_UNKNOWN || cfa.offset < 8 || cfa.offset % 8)
		return false;
	/* A call needs an aligned stack. This one never returned, and another function followed. */
	if (path->sp_at_call.origin == cfa.origin &&
	    (int64_t)path->sp_at_call.offset + 8 >= cfa.offset)
		return false;
	*rule = (struct unwind_rule){ cfa.offset, UNWIND_GUESS,
				      cfa.origin == VALUE_FROM_SP ? UNWIND_BASE_SP : UNWIND_BASE_FP,
				      .fp_slot = slot_of(path->fp_slot, cfa),
				      .bx_slot = slot_of(path->other_slot, cfa) };
	return true;
}

enum progress guess_follow(struct unwind_module *module, uint64_t address,
			   const struct instruction *instruction, struct guessed_path *path)
{
	if (CODE_IS(module, address, "\xcc") || CODE_IS(module, address, "\xf4") ||
	    CODE_IS(module, address, "\x0f\x0b") || CODE_IS(module, address, "\0\0"))
		return PATH_FAILS;
	/* One through a register may be a switch's. */
	if (instruction->flow == FLOW_INDIRECT_JUMP)
		return instruction->target ? PATH_RETURNS : PATH_FAILS;
	if (instruction->flow <= FLOW_FILLER)
		follow(path, unwind_module_code(module, address));
	return PATH_GOES_ON;
}

bool guess_is_in_musl_start(struct unwind_module *module, uint64_t address)
{
	/* Its static programs and its library share _start: xor %rbp, %rbp; mov %rsp, %rdi; lea */
	if (!module->entry ||
	    !CODE_IS(module, module->entry, "\x48\x31\xed\x48\x89\xe7\x48\x8d\x35"))
		return false;
	/* A child of clone has no caller: xor %ebp, %ebp; pop %rdi; call *%r9 */
	if (CODE_IS(module, address - 6, "\x31\xed\x5f\x41\xff\xd1"))
		return true;
	bool is_indirect = false;
	for (uint64_t length = 2; length <= 4; length++) {
		struct instruction call;
		is_indirect |= guess_decode(module, address - length, &call) &&
			       call.length == length && call.flow == FLOW_INDIRECT_CALL;
	}
	/* The result is an int, a pointer or a widened int: mov to %rdi; call */
	return is_indirect && (CODE_IS(module, address, "\x89\xc7\xe8") ||
			       CODE_IS(module, address, "\x48\x89\xc7\xe8") ||
			       CODE_IS(module, address, "\x48\x63\xf8\xe8"));
}
