/*
 * A gate keeps every register but x16, x17 and the flags, on which no caller may rely. There is no
 * red zone to save others in, so it draws by a xorshift, which needs no third register, and finds
 * the thread's line twice.
 */
#include "recorder/sources/heap_inject/gate_code.h"

#include "common/macros.h"

enum { IF_EQUAL = 0x0, IF_NOT_ABOVE = 0x9 };

/* These have 0 for each operand. */
#define A64_ADD 0x8b000000U
#define A64_CBNZ_32 0x35000000U
#define A64_CMP 0xeb00001fU
#define A64_CMP_IMMEDIATE_32 0x7100001fU
#define A64_EOR 0xca000000U
#define A64_LDRB_INDEXED 0x38606800U
#define A64_MRS_THREAD_POINTER 0xd53bd040U
#define A64_MUL 0x9b007c00U
#define A64_UBFM 0xd3400000U
#define A64_UMULH 0x9bc07c00U
#define SHIFTED_LEFT(count) ((count) << 10)
#define SHIFTED_RIGHT(count) (1 << 22 | (count) << 10)

/* The words that a gate loads lie at its start. */
enum { PLACE_OF_LINES = IN_PATCH(gate), PLACE_OF_HASH = PLACE_OF_LINES + sizeof(uint64_t) };

static void put_three(struct assembly *code, uint32_t operation, unsigned result, unsigned first,
		      unsigned second)
{
	PUT_32(code, operation | second << 16 | first << 5 | result);
}

/* For an instruction that refers to that place in the patch. */
static void put_near(struct assembly *code, uint32_t operation, size_t place)
{
	PUT_32(code, operation | a64_near((int64_t)(place - code->at)));
}

static void put_field(struct assembly *code, unsigned number, unsigned lowest, unsigned count)
{
	put_three(code, A64_UBFM | (lowest + count - 1) << 10, number, number, lowest);
}

/* A load or a store of a member of the line at x16. */
static void put_member(struct assembly *code, uint32_t operation, unsigned number, size_t offset)
{
	put_three(code, operation | offset / sizeof(uint64_t) << 10, number, X16, 0);
}

static void put_jump_through(struct assembly *code, size_t place)
{
	put_near(code, A64_LDR_LITERAL | X17, place);
	PUT_32(code, A64_BR | X17 << 5);
}

struct gate_exits gate_put_exits(struct assembly *code, struct injected_patch *patch,
				 uint64_t address, const struct gate_line *lines)
{
	PUT_64(code, (uintptr_t)lines);
	PUT_64(code, GATE_LINE_HASH);
	size_t start = code->at;
	if (patch->shortcut) {
		put_near(code, A64_ADR | 1, 0);
		put_jump_through(code, IN_PATCH(shortcut));
	}
	patch->stub = address + code->at;
	put_near(code, A64_LDR_LITERAL | X16, IN_PATCH(self));
	put_jump_through(code, IN_PATCH(thunk));
	return (struct gate_exits){ start, start, start };
}

/* This is filter_slot of engine/sampling.h. */
static void put_filter(struct assembly *code, unsigned block, size_t exit)
{
	put_three(code, A64_ADD | SHIFTED_RIGHT(FILTER_MIX_SHIFT), X17, block, block);
	put_field(code, X17, FILTER_SHIFT, __builtin_ctz(FILTER_SIZE));
	put_near(code, A64_LDR_LITERAL | X16, IN_PATCH(filter));
	put_three(code, A64_LDRB_INDEXED, X17, X16, X17);
	put_near(code, A64_CBNZ_32 | X17, exit);
}

/* This is gate_line_of. It leaves the line's address in x16. */
static void put_line(struct assembly *code)
{
	PUT_32(code, A64_MRS_THREAD_POINTER | X16);
	put_near(code, A64_LDR_LITERAL | X17, PLACE_OF_HASH);
	put_three(code, A64_MUL, X16, X16, X17);
	put_field(code, X16, 32 - GATE_LINE_BITS, GATE_LINE_BITS);
	put_near(code, A64_LDR_LITERAL | X17, PLACE_OF_LINES);
	put_three(code, A64_ADD | SHIFTED_LEFT(__builtin_ctz(sizeof(struct gate_line))), X16, X17,
		  X16);
}

/* Returns the register that has the size, which is `spare` if it had to be worked out. */
static unsigned put_size(struct assembly *code, const struct gate_plan *plan, unsigned spare)
{
	if (!plan->factor)
		return plan->size;
	put_three(code, A64_MUL, spare, plan->size, plan->factor);
	return spare;
}

static void put_draw(struct assembly *code, const struct gate_plan *plan, size_t exit)
{
	put_line(code);
	put_member(code, A64_LDR, X17, IN_LINE(random));
	put_three(code, A64_EOR | SHIFTED_LEFT(13), X17, X17, X17);
	put_three(code, A64_EOR | SHIFTED_RIGHT(7), X17, X17, X17);
	put_three(code, A64_EOR | SHIFTED_LEFT(17), X17, X17, X17);
	put_member(code, A64_STR, X17, IN_LINE(random));
	put_member(code, A64_LDR, X16, IN_LINE(interval));
	put_three(code, A64_UMULH, X17, X17, X16);
	put_three(code, A64_CMP, 0, X17, put_size(code, plan, X16));
	put_near(code, A64_B_IF | IF_NOT_ABOVE, exit);

	put_line(code);
	put_three(code, A64_ADD_IMMEDIATE, X17, SP_OR_ZERO, 0);
	put_member(code, A64_STR, X17, IN_LINE(stack_pointer));
	put_member(code, A64_STR, X30, IN_LINE(return_address));
	put_near(code, A64_ADR | X17, 0);
	put_member(code, A64_STR, X17, IN_LINE(patch));
	if (plan->notes_arguments) {
		put_member(code, A64_STR, put_size(code, plan, X17), IN_LINE(size));
		put_member(code, A64_STR, plan->first, IN_LINE(first_argument));
	}
}

void gate_put_checks(struct assembly *code, const struct gate_plan *plan,
		     const struct gate_exits *exits)
{
	if (plan->undoing)
		PUT_32(code, plan->undoing);
	for (size_t index = 0; index < plan->watched_count; index++) {
		PUT_32(code, A64_CMP_IMMEDIATE_32 | plan->watched[index] << 10);
		put_near(code, A64_B_IF | IF_EQUAL, exits->direct);
	}
	if (plan->filters)
		put_filter(code, plan->first, exits->from_filter);
	if (plan->draws)
		put_draw(code, plan, exits->from_draw);
	if (plan->undoing && !plan->watched_count && !plan->filters && !plan->draws)
		PUT_32(code, A64_B | a64_bits((exits->direct - code->at) / JUMP_SIZE, 0, 26));
}
