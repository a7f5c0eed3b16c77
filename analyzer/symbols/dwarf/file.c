#include "analyzer/symbols/dwarf/file.h"

static const struct {
	const char *name;
	const char *split_name; /* NULL if a split CU uses its skeleton's section, or none */
} section_names[SECTION_COUNT] = {
	[SECTION_INFO] = { ".debug_info", ".debug_info.dwo" },
	[SECTION_ABBREVIATIONS] = { ".debug_abbrev", ".debug_abbrev.dwo" },
	[SECTION_LINES] = { ".debug_line", NULL },
	[SECTION_STRINGS] = { ".debug_str", ".debug_str.dwo" },
	[SECTION_LINE_STRINGS] = { ".debug_line_str", NULL },
	[SECTION_STRING_OFFSETS] = { ".debug_str_offsets", ".debug_str_offsets.dwo" },
	[SECTION_ADDRESSES] = { ".debug_addr", NULL },
	[SECTION_RANGES] = { ".debug_ranges", NULL },
	[SECTION_RANGE_LISTS] = { ".debug_rnglists", ".debug_rnglists.dwo" },
	[SECTION_ARANGES] = { ".debug_aranges", NULL },
};

static const char *section_name(const struct dwarf_file *file, enum dwarf_section section)
{
	return file->split ? section_names[section].split_name : section_names[section].name;
}

struct error *dwarf_file_init(struct dwarf_file *file, struct debug_file *source, bool split)
{
	*file = (struct dwarf_file){ .split = split };
	for (int section = 0; section < SECTION_COUNT; section++) {
		const char *name = section_name(file, section);
		if (name)
			TRY(debug_file_section(source, name, &file->sections[section]));
	}
	if (!split)
		TRY_ALLOCATE(file->line_headers, cursor_left(&file->sections[SECTION_LINES]));
	return NULL;
}

void dwarf_file_deinit(struct dwarf_file *file)
{
	VECTOR_FOR_EACH(unit, &file->units)
		dwarf_unit_close(unit);
	vector_deinit(&file->units);
	free(file->line_headers);
	*file = (struct dwarf_file){ 0 };
}

struct cursor dwarf_read_contribution(struct cursor *section, size_t *offset_size)
{
	uint64_t length = cursor_unsigned(section, 4);
	*offset_size = length == UINT32_MAX ? 8 : 4;
	return cursor_slice(section, length == UINT32_MAX ? cursor_unsigned(section, 8) : length);
}

struct error *dwarf_file_list_units(struct dwarf_file *file)
{
	const uint8_t *start = file->sections[SECTION_INFO].at;
	for (struct cursor rest = file->sections[SECTION_INFO]; cursor_left(&rest);) {
		struct dwarf_unit unit = { .file = file, .offset = rest.at - start };
		size_t offset_size;
		struct cursor contents = dwarf_read_contribution(&rest, &offset_size);
		unit.size = rest.at - start - unit.offset;
		file->units_cut = rest.failed;
		if (cursor_left(&contents))
			TRY(VECTOR_PUSH(&file->units, unit));
	}
	return NULL;
}

static int compare_offset_with_unit(const void *offset_pointer, const void *unit_pointer)
{
	uint64_t offset = *(const uint64_t *)offset_pointer;
	const struct dwarf_unit *unit = unit_pointer;
	return offset < unit->offset ? -1 : offset - unit->offset >= unit->size;
}

struct dwarf_unit *dwarf_file_unit_at(const struct dwarf_file *file, uint64_t offset)
{
	return file->units.count ? bsearch(&offset, file->units.items, file->units.count,
					   sizeof(struct dwarf_unit), compare_offset_with_unit)
				 : NULL;
}

static struct error *create_handle(struct dwarf_unit *unit)
{
	struct named_section sections[LIBDWARF_SECTION_COUNT];
	for (int section = 0; section < LIBDWARF_SECTION_COUNT; section++)
		sections[section] = (struct named_section){ section_name(unit->file, section),
							    unit->file->sections[section] };
	sections[SECTION_INFO].contents =
		cursor_over(sections[SECTION_INFO].contents.at + unit->offset, unit->size);
	sections[SECTION_LINES].contents = cursor_over(
		unit->file->line_headers, cursor_left(&unit->file->sections[SECTION_LINES]));
	return dwarf_handle_create(sections, LIBDWARF_SECTION_COUNT, unit->file->split,
				   &unit->handle);
}

/* Leaves *number as it is if the CU's DIE lacks the attribute. */
static struct error *read_cu_number(const struct dwarf_unit *unit, Dwarf_Half name,
				    uint64_t *number)
{
	struct attribute attribute;
	TRY(dwarf_unit_attribute(unit, unit->cu_die, name, &attribute));
	if (attribute.form)
		*number = attribute.number;
	return NULL;
}

static struct error *read_cu_die(struct dwarf_unit *unit)
{
	Dwarf_Debug debug = dwarf_handle_debug(unit->handle);
	Dwarf_Unsigned length, type_offset, next;
	Dwarf_Half address_size = 0, extension_size, type;
	Dwarf_Sig8 signature = { 0 };
	Dwarf_Error failure = NULL;
	int status =
		dwarf_next_cu_header_d(debug, true, &length, &unit->version, &unit->abbreviations,
				       &address_size, &unit->offset_size, &extension_size,
				       &signature, &type_offset, &next, &type, &failure);
	if (status == DW_DLV_OK)
		status = dwarf_siblingof_b(debug, NULL, true, &unit->cu_die, &failure);
	TRY(dwarf_outcome(unit->handle, status, &failure));
	if (status != DW_DLV_OK || address_size != sizeof(uint64_t))
		return error_create("a unit's header is malformed");

	struct cursor id = cursor_over(&signature, sizeof(signature));
	unit->dwo_id = cursor_unsigned(&id, sizeof(signature));
	if (unit->version < 5) {
		TRY(read_cu_number(unit, DW_AT_GNU_dwo_id, &unit->dwo_id));
		TRY(read_cu_number(unit, DW_AT_GNU_addr_base, &unit->addresses_base));
		TRY(read_cu_number(unit, DW_AT_GNU_ranges_base, &unit->split_ranges_base));
	} else if (unit->file->split) {
		/*
		 * A split CU has one table of range lists, so the base is that table's header size.
		 */
		unit->range_lists_base = unit->offset_size == 8 ? 20 : 12;
	} else {
		TRY(read_cu_number(unit, DW_AT_addr_base, &unit->addresses_base));
		TRY(read_cu_number(unit, DW_AT_rnglists_base, &unit->range_lists_base));
	}
	return unit->file->split ? NULL : read_cu_number(unit, DW_AT_low_pc, &unit->base_address);
}

struct error *dwarf_unit_open(struct dwarf_unit *unit, const struct dwarf_unit *skeleton)
{
	if (unit->handle)
		return NULL;
	unit->skeleton = skeleton ?: unit;
	struct error *error = create_handle(unit) ?: read_cu_die(unit);
	if (error)
		dwarf_unit_close(unit);
	return error;
}

void dwarf_unit_close(struct dwarf_unit *unit)
{
	if (unit->cu_die)
		dwarf_dealloc_die(TAKE(unit->cu_die));
	dwarf_handle_destroy(TAKE(unit->handle));
}

struct error *dwarf_unit_address(const struct dwarf_unit *unit, uint64_t index, uint64_t *address)
{
	struct cursor table = unit->skeleton->file->sections[SECTION_ADDRESSES];
	cursor_slice(&table, unit->skeleton->addresses_base);
	cursor_slice(&table, index * sizeof(*address));
	*address = cursor_unsigned(&table, sizeof(*address));
	return table.failed ? error_create("an address lies outside its table") : NULL;
}

static struct error *read_dwz_string(const struct dwarf_unit *unit, struct attribute *attribute)
{
	if (!unit->file->dwz)
		return NULL;
	struct cursor strings = unit->file->dwz->sections[SECTION_STRINGS];
	cursor_slice(&strings, attribute->number);
	attribute->text = cursor_string(&strings);
	return strings.failed ? error_create("a string lies outside its section") : NULL;
}

/* libdwarf steps over DW_FORM_ref_sup4 and DW_FORM_ref_sup8, but does not give their values. */
static struct error *read_raw_number(const struct dwarf_unit *unit, Dwarf_Die die,
				     Dwarf_Attribute source, size_t size, uint64_t *number)
{
	Dwarf_Off offset = 0;
	Dwarf_Error failure = NULL;
	TRY(dwarf_outcome(unit->handle, dwarf_attr_offset(die, source, &offset, &failure),
			  &failure));
	struct cursor bytes = unit->file->sections[SECTION_INFO];
	cursor_slice(&bytes, unit->offset + offset);
	*number = cursor_unsigned(&bytes, size);
	return NULL;
}

static struct error *read_value(const struct dwarf_unit *unit, Dwarf_Die die,
				Dwarf_Attribute source, struct attribute *attribute)
{
	Dwarf_Error failure = NULL;
	Dwarf_Unsigned number = 0;
	TRY(dwarf_outcome(unit->handle, dwarf_whatform(source, &attribute->form, &failure),
			  &failure));
	switch (attribute->form) {
	case DW_FORM_string:
	case DW_FORM_strp:
	case DW_FORM_line_strp:
	case DW_FORM_strx:
	case DW_FORM_strx1 ... DW_FORM_strx4:
	case DW_FORM_GNU_str_index:
		return dwarf_outcome(unit->handle,
				     dwarf_formstring(source, (char **)&attribute->text, &failure),
				     &failure);
	case DW_FORM_strp_sup:
	case DW_FORM_GNU_strp_alt:
		TRY(dwarf_outcome(unit->handle, dwarf_global_formref(source, &number, &failure),
				  &failure));
		attribute->number = number;
		return read_dwz_string(unit, attribute);
	case DW_FORM_addrx:
	case DW_FORM_addrx1 ... DW_FORM_addrx4:
	case DW_FORM_GNU_addr_index:
		attribute->is_address = true;
		TRY(dwarf_outcome(unit->handle,
				  dwarf_get_debug_addr_index(source, &number, &failure), &failure));
		return dwarf_unit_address(unit, number, &attribute->number);
	case DW_FORM_addr:
		attribute->is_address = true;
		TRY(dwarf_outcome(unit->handle, dwarf_formaddr(source, &number, &failure),
				  &failure));
		break;
	case DW_FORM_ref_addr ... DW_FORM_ref_udata:
	case DW_FORM_GNU_ref_alt:
	case DW_FORM_sec_offset:
		TRY(dwarf_outcome(unit->handle, dwarf_global_formref(source, &number, &failure),
				  &failure));
		break;
	case DW_FORM_ref_sup4:
		return read_raw_number(unit, die, source, 4, &attribute->number);
	case DW_FORM_ref_sup8:
		return read_raw_number(unit, die, source, 8, &attribute->number);
	case DW_FORM_sdata:
	case DW_FORM_implicit_const:
		TRY(dwarf_outcome(unit->handle,
				  dwarf_formsdata(source, (Dwarf_Signed *)&number, &failure),
				  &failure));
		break;
	default:
		TRY(dwarf_outcome(unit->handle, dwarf_formudata(source, &number, &failure),
				  &failure));
	}
	attribute->number = number;
	return NULL;
}

struct error *dwarf_unit_attribute(const struct dwarf_unit *unit, Dwarf_Die die, Dwarf_Half name,
				   struct attribute *attribute)
{
	*attribute = (struct attribute){ 0 };
	Dwarf_Attribute source;
	Dwarf_Error failure = NULL;
	int status = dwarf_attr(die, name, &source, &failure);
	if (status != DW_DLV_OK)
		return dwarf_outcome(unit->handle, status, &failure);
	struct error *error = read_value(unit, die, source, attribute);
	dwarf_dealloc_attribute(source);
	return error;
}

struct error *dwarf_unit_die(const struct dwarf_unit *unit, uint64_t offset, Dwarf_Die *die)
{
	Dwarf_Error failure = NULL;
	int status = dwarf_offdie_b(dwarf_handle_debug(unit->handle), offset, true, die, &failure);
	return status == DW_DLV_NO_ENTRY ? error_create("a reference leads to nothing")
					 : dwarf_outcome(unit->handle, status, &failure);
}

struct error *dwarf_unit_follow(struct dwarf_unit **unit, const struct attribute *reference,
				Dwarf_Die *die)
{
	*die = NULL;
	uint64_t offset = reference->number;
	if (reference->form < DW_FORM_ref1 || reference->form > DW_FORM_ref_udata) {
		const struct dwarf_unit *from = *unit;
		const struct dwarf_file *file =
			reference->form == DW_FORM_ref_addr ? from->file : from->file->dwz;
		if (!file)
			return NULL;
		struct dwarf_unit *target = dwarf_file_unit_at(file, offset);
		if (!target)
			return error_create("a reference leads outside every unit");
		TRY(dwarf_unit_open(target, file->split ? from->skeleton : NULL));
		offset -= target->offset;
		*unit = target;
	}
	return dwarf_unit_die(*unit, offset, die);
}
