#include "common/unwind/expression.h"

/* An expression can loop. */
enum { MOST_OPERATIONS = 1000 };

static void push(struct expression_machine *machine, uint64_t value)
{
	if (machine->depth < EXPRESSION_DEPTH)
		machine->values[machine->depth++] = value;
	else
		machine->failed = true;
}

static uint64_t pick(struct expression_machine *machine, size_t index)
{
	machine->failed |= index >= machine->depth;
	return machine->failed ? 0 : machine->values[machine->depth - 1 - index];
}

static uint64_t pop(struct expression_machine *machine)
{
	uint64_t value = pick(machine, 0);
	machine->depth -= !machine->failed;
	return value;
}

static uint64_t register_value(struct expression_machine *machine, uint64_t number)
{
	machine->failed |= number >= UNWIND_REGISTER_COUNT || !(machine->known >> number & 1);
	return machine->failed ? 0 : machine->registers[number];
}

/* The readers know only aligned words, so the bytes must lie within one. */
static uint64_t load(struct expression_machine *machine, uint64_t address, size_t size)
{
	__u64 word = 0;
	machine->failed = machine->failed || !size || address % 8 + size > 8 ||
			  !machine->read(machine->memory, address & -8ULL, &word);
	return machine->failed ? 0 : word >> address % 8 * 8 & UINT64_MAX >> (64 - size * 8);
}

static uint64_t combine(struct expression_machine *machine, uint8_t operation)
{
	uint64_t right = pop(machine);
	uint64_t left = pop(machine);
	switch (operation) {
	case DW_OP_and:
		return left & right;
	case DW_OP_or:
		return left | right;
	case DW_OP_xor:
		return left ^ right;
	case DW_OP_plus:
		return left + right;
	case DW_OP_minus:
		return left - right;
	case DW_OP_mul:
		return left * right;
	case DW_OP_div:
		if (!right)
			break;
		return right == UINT64_MAX ? -left : (uint64_t)((int64_t)left / (int64_t)right);
	case DW_OP_mod:
		if (!right)
			break;
		return left % right;
	case DW_OP_shl:
		return right < 64 ? left << right : 0;
	case DW_OP_shr:
		return right < 64 ? left >> right : 0;
	case DW_OP_shra:
		return (int64_t)left >> (right < 64 ? right : 63);
	case DW_OP_eq:
		return left == right;
	case DW_OP_ne:
		return left != right;
	case DW_OP_ge:
		return (int64_t)left >= (int64_t)right;
	case DW_OP_gt:
		return (int64_t)left > (int64_t)right;
	case DW_OP_le:
		return (int64_t)left <= (int64_t)right;
	case DW_OP_lt:
		return (int64_t)left < (int64_t)right;
	default:
		break;
	}
	machine->failed = true;
	return 0;
}

/* They come in pairs of each size, of which the second is signed. */
static uint64_t read_constant(uint8_t operation, struct cursor *code)
{
	unsigned size = 1U << (operation - DW_OP_const1u) / 2;
	unsigned spare_bits = 64 - size * 8;
	uint64_t value = cursor_unsigned(code, size);
	return operation % 2 ? (uint64_t)((int64_t)(value << spare_bits) >> spare_bits) : value;
}

/* For an operation that ends by pushing one value, which this returns. */
static uint64_t compute(struct expression_machine *machine, uint8_t operation, struct cursor *code)
{
	uint64_t value;
	switch (operation) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return operation - DW_OP_lit0;
	case DW_OP_const1u ... DW_OP_const8s:
		return read_constant(operation, code);
	case DW_OP_constu:
		return cursor_varint(code);
	case DW_OP_consts:
		return cursor_signed_varint(code);
	case DW_OP_breg0 ... DW_OP_breg31:
		return register_value(machine, operation - DW_OP_breg0) +
		       cursor_signed_varint(code);
	case DW_OP_bregx:
		value = register_value(machine, cursor_varint(code));
		return value + cursor_signed_varint(code);
	case DW_OP_dup:
		return pick(machine, 0);
	case DW_OP_over:
		return pick(machine, 1);
	case DW_OP_pick:
		return pick(machine, cursor_byte(code));
	case DW_OP_deref:
		return load(machine, pop(machine), 8);
	case DW_OP_deref_size:
		return load(machine, pop(machine), cursor_byte(code));
	case DW_OP_abs:
		value = pop(machine);
		return (int64_t)value < 0 ? -value : value;
	case DW_OP_neg:
		return -pop(machine);
	case DW_OP_not:
		return ~pop(machine);
	case DW_OP_plus_uconst:
		return pop(machine) + cursor_varint(code);
	default:
		return combine(machine, operation);
	}
}

/* Moves the top value down, below the `count` - 1 that were under it. */
static void rotate(struct expression_machine *machine, size_t count)
{
	uint64_t top = pick(machine, 0);
	pick(machine, count - 1);
	if (machine->failed)
		return;
	uint64_t *lowest = &machine->values[machine->depth - count];
	memmove(lowest + 1, lowest, (count - 1) * sizeof(*lowest));
	*lowest = top;
}

static void jump(struct cursor *code, struct cursor whole, bool is_taken)
{
	int16_t distance = (int16_t)cursor_unsigned(code, 2);
	if (!is_taken || code->failed)
		return;
	cursor_slice(&whole, code->at - whole.at + distance);
	*code = whole;
}

bool expression_evaluate(struct expression_machine *machine, struct cursor code,
			 const uint64_t *first, uint64_t *result)
{
	const struct cursor whole = code;
	machine->depth = 0;
	machine->failed = false;
	if (first)
		push(machine, *first);
	for (int count = 0; cursor_left(&code) && !machine->failed; count++) {
		uint8_t operation = cursor_byte(&code);
		if (count == MOST_OPERATIONS)
			return false;
		if (operation == DW_OP_drop)
			pop(machine);
		else if (operation == DW_OP_swap || operation == DW_OP_rot)
			rotate(machine, operation == DW_OP_swap ? 2 : 3);
		else if (operation == DW_OP_skip || operation == DW_OP_bra)
			jump(&code, whole, operation == DW_OP_skip || pop(machine));
		else if (operation != DW_OP_nop)
			push(machine, compute(machine, operation, &code));
	}
	*result = pop(machine);
	return !machine->failed && !code.failed;
}
