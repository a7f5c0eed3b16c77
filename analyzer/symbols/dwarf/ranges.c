#include "analyzer/symbols/dwarf/ranges.h"

enum { ADDRESS_SIZE = 8 };

static struct error *add_range(range_vector *ranges, uint64_t start, uint64_t end)
{
	return start < end ? VECTOR_PUSH(ranges, (struct address_range){ start, end }) : NULL;
}

/* Reads a list in .debug_ranges (DWARF 2 to 4). Even a split CU's lists are in the linked file. */
static struct error *read_pairs(const struct dwarf_unit *unit, uint64_t offset,
				range_vector *ranges)
{
	struct cursor list = unit->skeleton->file->sections[SECTION_RANGES];
	cursor_slice(&list, offset + (unit->file->split ? unit->skeleton->split_ranges_base : 0));
	for (uint64_t base = unit->skeleton->base_address;;) {
		uint64_t start = cursor_unsigned(&list, ADDRESS_SIZE);
		uint64_t end = cursor_unsigned(&list, ADDRESS_SIZE);
		if (list.failed)
			return error_create("a range list lacks its end");
		if (!start && !end)
			return NULL;
		if (start == UINT64_MAX)
			base = end;
		else
			TRY(add_range(ranges, base + start, base + end));
	}
}

static struct error *read_list_address(const struct dwarf_unit *unit, struct cursor *list,
				       bool indexed, uint64_t *address)
{
	if (indexed)
		return dwarf_unit_address(unit, cursor_varint(list), address);
	*address = cursor_unsigned(list, ADDRESS_SIZE);
	return NULL;
}

/* Reads a list in .debug_rnglists (DWARF 5). */
static struct error *read_list(const struct dwarf_unit *unit, struct cursor list,
			       range_vector *ranges)
{
	for (uint64_t base = unit->skeleton->base_address;;) {
		uint8_t kind = cursor_byte(&list);
		bool indexed = kind <= DW_RLE_startx_length;
		uint64_t start = 0;
		uint64_t end = 0;
		switch (kind) {
		case DW_RLE_end_of_list:
			return list.failed ? error_create("a range list lacks its end") : NULL;
		case DW_RLE_base_addressx:
		case DW_RLE_base_address:
			TRY(read_list_address(unit, &list, indexed, &base));
			break;
		case DW_RLE_offset_pair:
			start = base + cursor_varint(&list);
			end = base + cursor_varint(&list);
			break;
		case DW_RLE_startx_endx:
		case DW_RLE_start_end:
			TRY(read_list_address(unit, &list, indexed, &start));
			TRY(read_list_address(unit, &list, indexed, &end));
			break;
		case DW_RLE_startx_length:
		case DW_RLE_start_length:
			TRY(read_list_address(unit, &list, indexed, &start));
			end = start + cursor_varint(&list);
			break;
		default:
			return error_create("a range list has an entry of the unknown kind %u",
					    kind);
		}
		TRY(add_range(ranges, start, end));
	}
}

static struct cursor find_list(const struct dwarf_unit *unit, const struct attribute *attribute)
{
	struct cursor list = unit->file->sections[SECTION_RANGE_LISTS];
	uint64_t offset = attribute->number;
	if (attribute->form == DW_FORM_rnglistx) {
		cursor_slice(&list, unit->range_lists_base);
		struct cursor offsets = list;
		cursor_slice(&offsets, attribute->number * unit->offset_size);
		offset = cursor_unsigned(&offsets, unit->offset_size);
		if (offsets.failed)
			return offsets;
	}
	cursor_slice(&list, offset);
	return list;
}

struct error *dwarf_die_ranges(const struct dwarf_unit *unit, Dwarf_Die die, range_vector *ranges)
{
	ranges->count = 0;
	struct attribute end;
	TRY(dwarf_unit_attribute(unit, die, DW_AT_high_pc, &end));
	if (end.form) {
		struct attribute start;
		TRY(dwarf_unit_attribute(unit, die, DW_AT_low_pc, &start));
		return add_range(ranges, start.number,
				 end.is_address ? end.number : start.number + end.number);
	}
	struct attribute list;
	TRY(dwarf_unit_attribute(unit, die, DW_AT_ranges, &list));
	if (!list.form)
		return NULL;
	return unit->version < 5 ? read_pairs(unit, list.number, ranges)
				 : read_list(unit, find_list(unit, &list), ranges);
}

struct error *dwarf_next_aranges(struct cursor *section, uint64_t *unit_offset,
				 range_vector *ranges)
{
	ranges->count = 0;
	const uint8_t *beginning = section->at;
	size_t offset_size;
	struct cursor set = dwarf_read_contribution(section, &offset_size);
	uint64_t version = cursor_unsigned(&set, 2);
	*unit_offset = cursor_unsigned(&set, offset_size);
	uint8_t address_size = cursor_byte(&set);
	uint8_t segment_size = cursor_byte(&set);
	if (set.failed || version != 2 || address_size != ADDRESS_SIZE || segment_size)
		return error_create("the index of addresses is malformed");

	cursor_slice(&set, -(size_t)(set.at - beginning) % (2 * ADDRESS_SIZE));
	while (cursor_left(&set)) {
		uint64_t start = cursor_unsigned(&set, ADDRESS_SIZE);
		TRY(add_range(ranges, start, start + cursor_unsigned(&set, ADDRESS_SIZE)));
	}
	return NULL;
}
