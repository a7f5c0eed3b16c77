#include "analyzer/emit/csv.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analyzer/emit/text.h"

static void begin_field(struct csv *csv)
{
	if (csv->in_row)
		putc(',', csv->file);
	csv->in_row = true;
}

void csv_text(struct csv *csv, const char *text)
{
	begin_field(csv);
	/* Some locales' spreadsheets split at semicolons, and could find a formula after one. */
	bool quoted = strpbrk(text, ",;\"");
	char first = text[strspn(text, " ")];
	if (quoted)
		putc('"', csv->file);
	if (first && strchr("=+-@", first))
		putc('\'', csv->file);
	if (!quoted)
		text_put(csv->file, text);
	while (quoted && *text) {
		const char *start = text;
		char character[5] = "";
		utf8_next(&text);
		memcpy(character, start, text - start);
		text_put(csv->file, *start == '"' ? "\"\"" : character);
	}
	if (quoted)
		putc('"', csv->file);
}

void csv_unsigned(struct csv *csv, uint64_t value)
{
	begin_field(csv);
	fprintf(csv->file, "%" PRIu64, value);
}

void csv_double(struct csv *csv, double value)
{
	begin_field(csv);
	if (isfinite(value))
		fprintf(csv->file, "%.15g", value);
}

void csv_cell(struct csv *csv, enum cell_type type, struct cell cell)
{
	if (!cell.is_known) {
		begin_field(csv);
	} else if (type == CELL_TEXT) {
		csv_text(csv, cell.text);
	} else if (type == CELL_REAL) {
		csv_double(csv, cell.real);
	} else if (type == CELL_ADDRESS) {
		begin_field(csv);
		fprintf(csv->file, "0x%" PRIx64, cell.number);
	} else {
		csv_unsigned(csv, cell.number);
	}
}

void csv_end_row(struct csv *csv)
{
	putc('\n', csv->file);
	csv->in_row = false;
}
