/*
 * Runs a DWARF line program. libdwarf's rows are wrong in two ways: it takes a row that begins an
 * epilogue for the end of a sequence, and its 2021 versions start DWARF 5 sequences in file 0,
 * not 1.
 */
#pragma once

#include "analyzer/symbols/dwarf/query.h"

struct line_program {
	unsigned version;
	size_t offset_size;
	uint8_t instruction_size;
	int8_t line_base;
	uint8_t line_range;
	uint8_t first_special_opcode;
	struct cursor operand_counts; /* of the standard opcodes, from 1 */
	struct cursor instructions;
};

/* `table` begins at a CU's part of .debug_line. */
MUST_CHECK struct error *line_program_init(struct line_program *program, struct cursor table);

/* Sets each query's `file` and `line`, in one pass. */
MUST_CHECK struct error *line_program_run(const struct line_program *program,
					  const struct query_set *queries);
