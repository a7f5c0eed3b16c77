#include "analyzer/symbols/dwarf/die_scanner.h"

/* Compilers number their abbreviations from 1, and need a few thousand at most. */
enum { MAX_CODE = 1 << 20, NOT_FIXED = -1 };

static int fixed_size(const struct dwarf_unit *unit, uint64_t form)
{
	switch (form) {
	case DW_FORM_flag_present:
	case DW_FORM_implicit_const:
		return 0;
	case DW_FORM_data1:
	case DW_FORM_ref1:
	case DW_FORM_flag:
		return 1;
	case DW_FORM_data2:
	case DW_FORM_ref2:
		return 2;
	case DW_FORM_data4:
	case DW_FORM_ref4:
	case DW_FORM_ref_sup4:
		return 4;
	case DW_FORM_addr:
	case DW_FORM_data8:
	case DW_FORM_ref8:
	case DW_FORM_ref_sig8:
	case DW_FORM_ref_sup8:
		return 8;
	case DW_FORM_data16:
		return 16;
	case DW_FORM_strx1 ... DW_FORM_strx4:
		return form - DW_FORM_strx1 + 1;
	case DW_FORM_addrx1 ... DW_FORM_addrx4:
		return form - DW_FORM_addrx1 + 1;
	case DW_FORM_ref_addr:
		return unit->version == 2 ? 8 : unit->offset_size;
	case DW_FORM_sec_offset:
	case DW_FORM_strp:
	case DW_FORM_line_strp:
	case DW_FORM_strp_sup:
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_GNU_strp_alt:
		return unit->offset_size;
	default:
		return NOT_FIXED;
	}
}

/* An unknown form fails the cursor. */
static void skip_value(const struct dwarf_unit *unit, struct cursor *rest, uint64_t form)
{
	while (form == DW_FORM_indirect)
		form = cursor_varint(rest);
	switch (form) {
	case DW_FORM_string:
		cursor_string(rest);
		break;
	case DW_FORM_block1:
		cursor_slice(rest, cursor_byte(rest));
		break;
	case DW_FORM_block2:
	case DW_FORM_block4:
		cursor_slice(rest, cursor_unsigned(rest, form == DW_FORM_block2 ? 2 : 4));
		break;
	case DW_FORM_block:
	case DW_FORM_exprloc:
		cursor_slice(rest, cursor_varint(rest));
		break;
	case DW_FORM_sdata:
	case DW_FORM_udata:
	case DW_FORM_ref_udata:
	case DW_FORM_strx:
	case DW_FORM_addrx:
	case DW_FORM_loclistx:
	case DW_FORM_rnglistx:
	case DW_FORM_GNU_addr_index:
	case DW_FORM_GNU_str_index:
		cursor_varint(rest);
		break;
	default:
		if (fixed_size(unit, form) == NOT_FIXED)
			cursor_fail(rest);
		else
			cursor_slice(rest, fixed_size(unit, form));
	}
}

static struct error *read_abbreviation(struct die_scanner *scanner, struct cursor *table,
				       struct abbreviation *abbreviation)
{
	*abbreviation = (struct abbreviation){ .first_step = scanner->steps.count };
	abbreviation->tag = cursor_varint(table);
	abbreviation->has_children = cursor_byte(table);
	struct skip_step step = { 0 };
	do {
		uint64_t name = cursor_varint(table);
		step.form = cursor_varint(table);
		if (step.form == DW_FORM_implicit_const)
			cursor_varint(table);
		abbreviation->has_code |= name == DW_AT_high_pc || name == DW_AT_ranges;
		int size = fixed_size(scanner->unit, step.form);
		if (size != NOT_FIXED) {
			step.size += size;
			continue;
		}
		TRY(VECTOR_PUSH(&scanner->steps, step));
		abbreviation->step_count++;
		step.size = 0;
	} while (step.form);
	return NULL;
}

struct error *die_scanner_init(struct die_scanner *scanner, const struct dwarf_unit *unit)
{
	scanner->unit = unit;
	scanner->rest =
		cursor_over(unit->file->sections[SECTION_INFO].at + unit->offset, unit->size);
	Dwarf_Off root = 0;
	Dwarf_Error failure = NULL;
	TRY(dwarf_outcome(unit->handle, dwarf_dieoffset(unit->cu_die, &root, &failure), &failure));
	cursor_slice(&scanner->rest, root);

	struct cursor table = unit->file->sections[SECTION_ABBREVIATIONS];
	cursor_slice(&table, unit->abbreviations);
	for (uint64_t code; (code = cursor_varint(&table));) {
		if (code > MAX_CODE)
			return error_create("an abbreviation is malformed");
		TRY(VECTOR_EXTEND(&scanner->abbreviations, code + 1));
		TRY(read_abbreviation(scanner, &table, &scanner->abbreviations.items[code]));
	}
	return NULL;
}

void die_scanner_deinit(struct die_scanner *scanner)
{
	vector_deinit(&scanner->abbreviations);
	vector_deinit(&scanner->steps);
}

struct error *die_scanner_next(struct die_scanner *scanner, struct scanned_die *die)
{
	const struct dwarf_unit *unit = scanner->unit;
	struct cursor *rest = &scanner->rest;
	die->abbreviation = NULL;
	uint64_t code = 0;
	while (!code && cursor_left(rest)) {
		die->offset = unit->size - cursor_left(rest);
		code = cursor_varint(rest);
		/* Code 0 ends a list of children. After the outermost list, it is only padding. */
		if (!code && scanner->depth)
			scanner->depth--;
	}
	if (!code)
		return NULL;
	if (code >= scanner->abbreviations.count || !scanner->abbreviations.items[code].tag)
		return error_create("an entry has an undefined abbreviation");

	const struct abbreviation *abbreviation = &scanner->abbreviations.items[code];
	const struct skip_step *step = &scanner->steps.items[abbreviation->first_step];
	for (uint32_t left = abbreviation->step_count; left; left--, step++) {
		cursor_slice(rest, step->size);
		if (step->form)
			skip_value(unit, rest, step->form);
	}
	die->abbreviation = abbreviation;
	die->depth = scanner->depth;
	scanner->depth += abbreviation->has_children;
	return rest->failed ? error_create("an entry is malformed") : NULL;
}
