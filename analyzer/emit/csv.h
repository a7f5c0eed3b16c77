/*
 * Writes CSV as RFC 4180 has it, but with plain newlines.
 *
 * Text stays text: control codes and invalid UTF-8 become \xNN, and a ' goes before whatever a
 * spreadsheet would take for a formula.
 */
#pragma once

#include <stdio.h>

#include "analyzer/emit/cell.h"

struct csv {
	FILE *file;
	bool in_row;
};

void csv_text(struct csv *csv, const char *text);
void csv_unsigned(struct csv *csv, uint64_t value);
void csv_double(struct csv *csv, double value); /* empty unless finite */
/* Takes no map. An address is in hexadecimal, since the kernel's are too large for SQL. */
void csv_cell(struct csv *csv, enum cell_type type, struct cell cell);
void csv_end_row(struct csv *csv);
