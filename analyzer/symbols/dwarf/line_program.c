#include "analyzer/symbols/dwarf/line_program.h"

struct error *line_program_init(struct line_program *program, struct cursor table)
{
	struct cursor rest = dwarf_read_contribution(&table, &program->offset_size);
	program->version = cursor_unsigned(&rest, 2);
	if (program->version >= 5)
		cursor_slice(&rest, 2); /* address_size and segment_selector_size */
	struct cursor header = cursor_slice(&rest, cursor_unsigned(&rest, program->offset_size));
	program->instruction_size = cursor_byte(&header);
	/* Skip maximum_operations_per_instruction, which DWARF 4 added, and default_is_stmt. */
	cursor_slice(&header, program->version >= 4 ? 2 : 1);
	program->line_base = (int8_t)cursor_byte(&header);
	program->line_range = cursor_byte(&header);
	program->first_special_opcode = cursor_byte(&header);
	program->operand_counts = cursor_slice(&header, program->first_special_opcode - 1);
	program->instructions = rest;
	if (header.failed || program->version < 2 || program->version > 5 || !program->line_range)
		return error_create("a line table's header is malformed");
	return NULL;
}

struct row {
	uint64_t address;
	uint64_t file;
	uint64_t line;
};

static const struct row first_row = { .file = 1, .line = 1 };

struct machine {
	const struct query_set *queries;
	struct cursor code;
	struct row row;
	struct row previous;
	/* the first query that the sequence has not passed; NULL between sequences */
	struct query *next;
};

/* Within a sequence addresses only rise, and a row holds until the next one's address. */
static void emit_row(struct machine *machine)
{
	const struct query_set *queries = machine->queries;
	struct query *end = queries->items + queries->count;
	uint64_t address = machine->row.address;
	if (!machine->next)
		machine->next = query_set_is_code(queries, address)
					? query_set_from(queries, address)
					: end;
	for (; machine->next < end && machine->next->address < address; machine->next++) {
		if (machine->next->has_line)
			continue;
		machine->next->has_line = true;
		machine->next->file = machine->previous.file;
		machine->next->line = machine->previous.line;
	}
	machine->previous = machine->row;
}

static void run_extended(struct machine *machine)
{
	struct cursor instruction = cursor_slice(&machine->code, cursor_varint(&machine->code));
	uint8_t opcode = cursor_byte(&instruction);
	if (opcode == DW_LNE_set_address) {
		machine->row.address = cursor_unsigned(&instruction, sizeof(uint64_t));
	} else if (opcode == DW_LNE_end_sequence) {
		emit_row(machine);
		machine->row = first_row;
		machine->next = NULL;
	}
}

static void run_standard(const struct line_program *program, struct machine *machine,
			 uint8_t opcode)
{
	struct row *row = &machine->row;
	switch (opcode) {
	case DW_LNS_copy:
		emit_row(machine);
		break;
	case DW_LNS_advance_pc:
		row->address += cursor_varint(&machine->code) * program->instruction_size;
		break;
	case DW_LNS_advance_line:
		row->line += cursor_signed_varint(&machine->code);
		break;
	case DW_LNS_set_file:
		row->file = cursor_varint(&machine->code);
		break;
	case DW_LNS_const_add_pc:
		row->address += (UINT8_MAX - program->first_special_opcode) / program->line_range *
				program->instruction_size;
		break;
	case DW_LNS_fixed_advance_pc:
		row->address += cursor_unsigned(&machine->code, 2);
		break;
	default:
		for (int left = program->operand_counts.at[opcode - 1]; left > 0; left--)
			cursor_varint(&machine->code);
	}
}

struct error *line_program_run(const struct line_program *program, const struct query_set *queries)
{
	struct machine machine = { queries, program->instructions, first_row, first_row, NULL };
	while (cursor_left(&machine.code)) {
		uint8_t opcode = cursor_byte(&machine.code);
		if (opcode >= program->first_special_opcode) {
			int step = opcode - program->first_special_opcode;
			machine.row.address +=
				step / program->line_range * program->instruction_size;
			machine.row.line += program->line_base + step % program->line_range;
			emit_row(&machine);
		} else if (opcode) {
			run_standard(program, &machine, opcode);
		} else {
			run_extended(&machine);
		}
	}
	return machine.code.failed || machine.next ? error_create("a line table lacks its end")
						   : NULL;
}
