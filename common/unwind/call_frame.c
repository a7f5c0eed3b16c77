#include "common/unwind/call_frame.h"

/* The call frame instructions. The first three have an operand in their low six bits. */
enum {
	DW_CFA_advance_loc = 0x40,
	DW_CFA_offset = 0x80,
	DW_CFA_restore = 0xc0,
	DW_CFA_nop = 0x00,
	DW_CFA_advance_loc1 = 0x02,
	DW_CFA_advance_loc2 = 0x03,
	DW_CFA_advance_loc4 = 0x04,
	DW_CFA_offset_extended = 0x05,
	DW_CFA_restore_extended = 0x06,
	DW_CFA_undefined = 0x07,
	DW_CFA_same_value = 0x08,
	DW_CFA_register = 0x09,
	DW_CFA_remember_state = 0x0a,
	DW_CFA_restore_state = 0x0b,
	DW_CFA_def_cfa = 0x0c,
	DW_CFA_def_cfa_register = 0x0d,
	DW_CFA_def_cfa_offset = 0x0e,
	DW_CFA_def_cfa_expression = 0x0f,
	DW_CFA_expression = 0x10,
	DW_CFA_offset_extended_sf = 0x11,
	DW_CFA_def_cfa_sf = 0x12,
	DW_CFA_def_cfa_offset_sf = 0x13,
	DW_CFA_val_offset = 0x14,
	DW_CFA_val_offset_sf = 0x15,
	DW_CFA_val_expression = 0x16,
	DW_CFA_AARCH64_negate_ra_state_with_pc = 0x2c,
	DW_CFA_AARCH64_negate_ra_state = 0x2d,
	DW_CFA_GNU_args_size = 0x2e,
};

struct interpreter {
	const struct fde *fde;
	const uint64_t *registers;
	uint64_t location;
	struct call_frame *frame;
	struct call_frame_history *history;
	int remembered_count;
};

static int64_t scale(const struct interpreter *interpreter, uint64_t factored)
{
	return (int64_t)(factored * (uint64_t)interpreter->fde->data_alignment);
}

static void save(struct interpreter *interpreter, uint64_t number, struct saved_register saved)
{
	for (int index = 0; index < CALL_FRAME_REGISTERS; index++) {
		if (interpreter->registers[index] == number)
			interpreter->frame->saved[index] = saved;
	}
}

static void save_at(struct interpreter *interpreter, uint64_t number, uint64_t factored)
{
	save(interpreter, number,
	     (struct saved_register){ .how = SAVED_AT_OFFSET,
				      .offset = scale(interpreter, factored) });
}

static void restore(struct interpreter *interpreter, uint64_t number)
{
	for (int index = 0; index < CALL_FRAME_REGISTERS; index++) {
		if (interpreter->registers[index] == number)
			interpreter->frame->saved[index] =
				interpreter->history->initial.saved[index];
	}
}

static struct cursor read_block(struct cursor *code)
{
	return cursor_slice(code, cursor_varint(code));
}

/* The instructions whose first operand is a register to save. */
static bool run_register_instruction(struct interpreter *interpreter, uint8_t operation,
				     struct cursor *code)
{
	uint64_t number = cursor_varint(code);
	struct saved_register saved = { 0 };
	switch (operation) {
	case DW_CFA_offset_extended:
		save_at(interpreter, number, cursor_varint(code));
		return true;
	case DW_CFA_offset_extended_sf:
		save_at(interpreter, number, cursor_signed_varint(code));
		return true;
	case DW_CFA_restore_extended:
		restore(interpreter, number);
		return true;
	case DW_CFA_undefined:
		saved.how = SAVED_UNDEFINED;
		break;
	case DW_CFA_same_value:
		saved.how = SAVED_UNCHANGED;
		break;
	case DW_CFA_expression:
		saved.how = SAVED_AT_EXPRESSION;
		saved.expression = read_block(code);
		break;
	case DW_CFA_val_expression:
		saved.how = SAVED_IS_EXPRESSION;
		saved.expression = read_block(code);
		break;
	case DW_CFA_register:
		saved.how = SAVED_IN_REGISTER;
		saved.number = cursor_varint(code);
		break;
	case DW_CFA_val_offset:
		saved.how = SAVED_IS_OFFSET;
		saved.offset = scale(interpreter, cursor_varint(code));
		break;
	case DW_CFA_val_offset_sf:
		saved.how = SAVED_IS_OFFSET;
		saved.offset = scale(interpreter, cursor_signed_varint(code));
		break;
	default:
		return false;
	}
	save(interpreter, number, saved);
	return true;
}

static void define_base(struct call_frame *frame, struct cursor *code)
{
	frame->base_register = cursor_varint(code);
	frame->expression = (struct cursor){ 0 };
}

static bool run_instruction(struct interpreter *interpreter, struct cursor *code)
{
	struct call_frame *frame = interpreter->frame;
	uint64_t code_alignment = interpreter->fde->code_alignment;
	uint8_t operation = cursor_byte(code);
	uint8_t operand = operation & 0x3f;
	switch (operation & 0xc0 ?: operation) {
	case DW_CFA_advance_loc:
		interpreter->location += operand * code_alignment;
		return true;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		interpreter->location +=
			cursor_unsigned(code, 1U << (operation - DW_CFA_advance_loc1)) *
			code_alignment;
		return true;
	case DW_CFA_offset:
		save_at(interpreter, operand, cursor_varint(code));
		return true;
	case DW_CFA_restore:
		restore(interpreter, operand);
		return true;
	case DW_CFA_remember_state:
		if (interpreter->remembered_count == CALL_FRAME_REMEMBERED)
			return false;
		interpreter->history->remembered[interpreter->remembered_count++] = *frame;
		return true;
	case DW_CFA_restore_state:
		if (!interpreter->remembered_count)
			return false;
		*frame = interpreter->history->remembered[--interpreter->remembered_count];
		return true;
	case DW_CFA_def_cfa:
		define_base(frame, code);
		frame->offset = (int64_t)cursor_varint(code);
		return true;
	case DW_CFA_def_cfa_sf:
		define_base(frame, code);
		frame->offset = scale(interpreter, cursor_signed_varint(code));
		return true;
	case DW_CFA_def_cfa_register:
		define_base(frame, code);
		return true;
	case DW_CFA_def_cfa_offset:
		frame->offset = (int64_t)cursor_varint(code);
		return true;
	case DW_CFA_def_cfa_offset_sf:
		frame->offset = scale(interpreter, cursor_signed_varint(code));
		return true;
	case DW_CFA_def_cfa_expression:
		frame->expression = read_block(code);
		return true;
	case DW_CFA_GNU_args_size:
		cursor_varint(code);
		return true;
	/* A step takes the signature off every return address, whether it has one or not. */
	case DW_CFA_AARCH64_negate_ra_state_with_pc:
	case DW_CFA_AARCH64_negate_ra_state:
	case DW_CFA_nop:
		return true;
	default:
		return run_register_instruction(interpreter, operation, code);
	}
}

static bool run_until(struct interpreter *interpreter, struct cursor code, uint64_t address)
{
	while (cursor_left(&code) && interpreter->location <= address) {
		if (!run_instruction(interpreter, &code))
			return false;
	}
	return !code.failed;
}

bool call_frame_at(const struct fde *fde, uint64_t address,
		   const uint64_t registers[CALL_FRAME_REGISTERS], struct call_frame *frame,
		   struct call_frame_history *history)
{
	history->initial = (struct call_frame){ 0 };
	*frame = (struct call_frame){ .base_register = UINT64_MAX };
	struct interpreter interpreter = {
		.fde = fde,
		.registers = registers,
		.location = fde->start,
		.frame = frame,
		.history = history,
	};
	if (!run_until(&interpreter, fde->initial_instructions, address))
		return false;
	history->initial = *frame;
	return run_until(&interpreter, fde->instructions, address);
}
