#include "common/unwind/call_frame.h"

/* The DW_CFA values. The first three have an operand in their low six bits. */
enum {
	ADVANCE_LOCATION = 0x40,
	OFFSET = 0x80,
	RESTORE = 0xc0,
	NOP = 0x00,
	ADVANCE_LOCATION_1 = 0x02,
	ADVANCE_LOCATION_2 = 0x03,
	ADVANCE_LOCATION_4 = 0x04,
	OFFSET_EXTENDED = 0x05,
	RESTORE_EXTENDED = 0x06,
	UNDEFINED = 0x07,
	SAME_VALUE = 0x08,
	REGISTER = 0x09,
	REMEMBER_STATE = 0x0a,
	RESTORE_STATE = 0x0b,
	DEFINE = 0x0c,
	DEFINE_REGISTER = 0x0d,
	DEFINE_OFFSET = 0x0e,
	DEFINE_EXPRESSION = 0x0f,
	EXPRESSION = 0x10,
	OFFSET_EXTENDED_SIGNED = 0x11,
	DEFINE_SIGNED = 0x12,
	DEFINE_OFFSET_SIGNED = 0x13,
	VALUE_OFFSET = 0x14,
	VALUE_OFFSET_SIGNED = 0x15,
	VALUE_EXPRESSION = 0x16,
	GNU_ARGUMENTS_SIZE = 0x2e,
};

/* Compilers nest these once. It is kept small, as this may run on a target's signal stack. */
enum { MAX_REMEMBERED = 4 };

struct machine {
	const struct frame_description *description;
	const uint64_t *registers;
	uint64_t location;
	struct call_frame *frame;
	struct call_frame initial;
	struct call_frame remembered[MAX_REMEMBERED];
	int remembered_count;
};

static int64_t scale(const struct machine *machine, uint64_t factored)
{
	return (int64_t)(factored * (uint64_t)machine->description->data_alignment);
}

static void save(struct machine *machine, uint64_t number, struct saved_register saved)
{
	for (int index = 0; index < CALL_FRAME_REGISTERS; index++) {
		if (machine->registers[index] == number)
			machine->frame->saved[index] = saved;
	}
}

static void save_at(struct machine *machine, uint64_t number, uint64_t factored)
{
	save(machine, number,
	     (struct saved_register){ .how = SAVED_AT_OFFSET, .offset = scale(machine, factored) });
}

static void restore(struct machine *machine, uint64_t number)
{
	for (int index = 0; index < CALL_FRAME_REGISTERS; index++) {
		if (machine->registers[index] == number)
			machine->frame->saved[index] = machine->initial.saved[index];
	}
}

static struct cursor read_block(struct cursor *code)
{
	return cursor_slice(code, cursor_varint(code));
}

/* The instructions whose first operand is a register to save. */
static bool run_register_instruction(struct machine *machine, uint8_t operation,
				     struct cursor *code)
{
	uint64_t number = cursor_varint(code);
	struct saved_register saved = { .how = SAVED_OTHERWISE };
	switch (operation) {
	case OFFSET_EXTENDED:
		save_at(machine, number, cursor_varint(code));
		return true;
	case OFFSET_EXTENDED_SIGNED:
		save_at(machine, number, cursor_signed_varint(code));
		return true;
	case RESTORE_EXTENDED:
		restore(machine, number);
		return true;
	case UNDEFINED:
		saved.how = SAVED_UNDEFINED;
		break;
	case SAME_VALUE:
		saved.how = SAVED_UNCHANGED;
		break;
	case EXPRESSION:
		saved.how = SAVED_AT_EXPRESSION;
		saved.expression = read_block(code);
		break;
	case VALUE_EXPRESSION:
		read_block(code);
		break;
	case REGISTER:
	case VALUE_OFFSET:
	case VALUE_OFFSET_SIGNED:
		cursor_varint(code);
		break;
	default:
		return false;
	}
	save(machine, number, saved);
	return true;
}

static void define_base(struct call_frame *frame, struct cursor *code)
{
	frame->base_register = cursor_varint(code);
	frame->expression = (struct cursor){ 0 };
}

static bool run_instruction(struct machine *machine, struct cursor *code)
{
	struct call_frame *frame = machine->frame;
	uint64_t code_alignment = machine->description->code_alignment;
	uint8_t operation = cursor_byte(code);
	uint8_t operand = operation & 0x3f;
	switch (operation & 0xc0 ?: operation) {
	case ADVANCE_LOCATION:
		machine->location += operand * code_alignment;
		return true;
	case ADVANCE_LOCATION_1:
	case ADVANCE_LOCATION_2:
	case ADVANCE_LOCATION_4:
		machine->location += cursor_unsigned(code, 1U << (operation - ADVANCE_LOCATION_1)) *
				     code_alignment;
		return true;
	case OFFSET:
		save_at(machine, operand, cursor_varint(code));
		return true;
	case RESTORE:
		restore(machine, operand);
		return true;
	case REMEMBER_STATE:
		if (machine->remembered_count == MAX_REMEMBERED)
			return false;
		machine->remembered[machine->remembered_count++] = *frame;
		return true;
	case RESTORE_STATE:
		if (!machine->remembered_count)
			return false;
		*frame = machine->remembered[--machine->remembered_count];
		return true;
	case DEFINE:
		define_base(frame, code);
		frame->offset = (int64_t)cursor_varint(code);
		return true;
	case DEFINE_SIGNED:
		define_base(frame, code);
		frame->offset = scale(machine, cursor_signed_varint(code));
		return true;
	case DEFINE_REGISTER:
		define_base(frame, code);
		return true;
	case DEFINE_OFFSET:
		frame->offset = (int64_t)cursor_varint(code);
		return true;
	case DEFINE_OFFSET_SIGNED:
		frame->offset = scale(machine, cursor_signed_varint(code));
		return true;
	case DEFINE_EXPRESSION:
		frame->expression = read_block(code);
		return true;
	case GNU_ARGUMENTS_SIZE:
		cursor_varint(code);
		return true;
	case NOP:
		return true;
	default:
		return run_register_instruction(machine, operation, code);
	}
}

static bool run_until(struct machine *machine, struct cursor code, uint64_t address)
{
	while (cursor_left(&code) && machine->location <= address) {
		if (!run_instruction(machine, &code))
			return false;
	}
	return !code.failed;
}

bool call_frame_at(const struct frame_description *description, uint64_t address,
		   const uint64_t registers[CALL_FRAME_REGISTERS], struct call_frame *frame)
{
	*frame = (struct call_frame){ .base_register = UINT64_MAX };
	struct machine machine = {
		.description = description,
		.registers = registers,
		.location = description->start,
		.frame = frame,
	};
	if (!run_until(&machine, description->initial_instructions, address))
		return false;
	machine.initial = *frame;
	return run_until(&machine, description->instructions, address);
}
