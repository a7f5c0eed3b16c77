#include "analyzer/symbols/dwarf/split.h"

#include "analyzer/symbols/locate/worker.h"

void split_finder_deinit(struct split_finder *finder)
{
	VECTOR_FOR_EACH(dwp, &finder->dwps)
		debug_file_destroy(dwp->source);
	vector_deinit(&finder->dwps);
}

void split_unit_deinit(struct split_unit *split)
{
	dwarf_file_deinit(&split->dwarf);
	debug_file_destroy(split->source);
	*split = (struct split_unit){ 0 };
}

static struct error *pick_unit(struct split_unit *split, const struct dwarf_unit *skeleton)
{
	TRY(dwarf_file_list_units(&split->dwarf));
	VECTOR_FOR_EACH(unit, &split->dwarf.units) {
		TRY(dwarf_unit_open(unit, skeleton));
		if (unit->dwo_id == skeleton->dwo_id) {
			split->unit = unit;
			return NULL;
		}
		dwarf_unit_close(unit);
	}
	return error_create("it belongs to another build");
}

static struct error *add_dwp(struct split_finder *finder, const struct path_choice *choice)
{
	struct debug_file *source AUTO(debug_file_destroy) = NULL;
	TRY(debug_file_open(choice->root, choice->path, &source));
	if (!source)
		return NULL;
	VECTOR_FOR_EACH(known, &finder->dwps) {
		if (strcmp(known->source->real_path, source->real_path) == 0)
			return NULL;
	}
	worker_confine(source->status.st_size);
	struct dwp_file dwp = { .source = source };
	TRY(dwarf_file_init(&dwp.dwarf, source, true));
	TRY(debug_file_section(source, ".debug_cu_index", &dwp.index));
	TRY(VECTOR_PUSH(&finder->dwps, dwp));
	source = NULL;
	return NULL;
}

static struct error *seek_dwps(struct split_finder *finder)
{
	finder->dwps_sought = true;
	path_choices choices CLEANUP(path_choices_deinit) = { 0 };
	TRY(search_dwp_paths(finder->search, finder->files, &choices));
	/* An unreadable .dwp file is no error yet, since the .dwo files may be there. */
	VECTOR_FOR_EACH(choice, &choices)
		error_destroy(add_dwp(finder, choice));
	return NULL;
}

static uint64_t table_entry(struct cursor table, uint64_t index, size_t size)
{
	cursor_slice(&table, index * size);
	return cursor_unsigned(&table, size);
}

/* Returns the row of .debug_cu_index for a DWO id, from 1, or 0. DWARF 5 prescribes the hashing. */
static uint64_t find_row(struct cursor ids, struct cursor rows, uint64_t slots, uint64_t id)
{
	uint64_t step = (id >> 32) | 1;
	for (uint64_t probe = 0; probe < slots; probe++) {
		uint64_t slot = (id + probe * step) & (slots - 1);
		uint64_t row = table_entry(rows, slot, 4);
		if (!row || table_entry(ids, slot, 8) == id)
			return row;
	}
	return 0;
}

static int column_section(unsigned version, uint64_t column)
{
	switch (column) {
	case DW_SECT_INFO:
		return SECTION_INFO;
	case DW_SECT_ABBREV:
		return SECTION_ABBREVIATIONS;
	case DW_SECT_STR_OFFSETS:
		return SECTION_STRING_OFFSETS;
	case DW_SECT_RNGLISTS:
		return version >= 5 ? SECTION_RANGE_LISTS : -1;
	default:
		return -1;
	}
}

/* Narrows a .dwp file's sections to one CU's parts, which are what its .dwo file held. */
static bool cut_from_dwp(const struct dwp_file *dwp, uint64_t id, struct dwarf_file *dwarf)
{
	struct cursor index = dwp->index;
	unsigned version = cursor_unsigned(&index, 4);
	uint64_t column_count = cursor_unsigned(&index, 4);
	uint64_t row_count = cursor_unsigned(&index, 4);
	uint64_t slots = cursor_unsigned(&index, 4);
	struct cursor ids = cursor_slice(&index, slots * 8);
	struct cursor rows = cursor_slice(&index, slots * 4);
	struct cursor columns = cursor_slice(&index, column_count * 4);
	struct cursor offsets = cursor_slice(&index, row_count * column_count * 4);
	struct cursor sizes = cursor_slice(&index, row_count * column_count * 4);
	uint64_t row = index.failed ? 0 : find_row(ids, rows, slots, id);
	if (!row)
		return false;

	*dwarf = dwp->dwarf;
	for (uint64_t column = 0; column < column_count; column++) {
		int section = column_section(version, table_entry(columns, column, 4));
		if (section < 0)
			continue;
		uint64_t cell = (row - 1) * column_count + column;
		struct cursor whole = dwp->dwarf.sections[section];
		cursor_slice(&whole, table_entry(offsets, cell, 4));
		dwarf->sections[section] = cursor_slice(&whole, table_entry(sizes, cell, 4));
	}
	return true;
}

static struct error *open_dwo(const struct path_choice *choice, const struct dwarf_unit *skeleton,
			      struct split_unit *split)
{
	TRY(debug_file_open(choice->root, choice->path, &split->source));
	if (!split->source)
		return NULL;
	worker_confine(split->source->status.st_size);
	struct error *error =
		dwarf_file_init(&split->dwarf, split->source, true) ?: pick_unit(split, skeleton);
	return error ? error_wrap(error, "%s", split->source->path) : NULL;
}

struct error *split_finder_open(struct split_finder *finder, const struct dwarf_unit *skeleton,
				struct split_unit *split)
{
	struct attribute name;
	TRY(dwarf_unit_attribute(skeleton, skeleton->cu_die,
				 skeleton->version < 5 ? DW_AT_GNU_dwo_name : DW_AT_dwo_name,
				 &name));
	if (!name.text)
		return NULL;

	if (!finder->dwps_sought)
		TRY(seek_dwps(finder));
	struct error *problem AUTO_ERROR = NULL;
	VECTOR_FOR_EACH(dwp, &finder->dwps) {
		if (!cut_from_dwp(dwp, skeleton->dwo_id, &split->dwarf))
			continue;
		struct error *error = pick_unit(split, skeleton);
		if (!error)
			return NULL;
		error_destroy(problem);
		problem = error_wrap(error, "%s", dwp->source->path);
		split_unit_deinit(split);
	}

	struct attribute folder;
	TRY(dwarf_unit_attribute(skeleton, skeleton->cu_die, DW_AT_comp_dir, &folder));
	path_choices choices CLEANUP(path_choices_deinit) = { 0 };
	TRY(search_dwo_paths(finder->search, finder->files, folder.text, name.text, &choices));
	VECTOR_FOR_EACH(choice, &choices) {
		struct error *error = open_dwo(choice, skeleton, split);
		if (split->unit)
			return NULL;
		if (error) {
			error_destroy(problem);
			problem = error;
		}
		split_unit_deinit(split);
	}
	return TAKE(problem)
		       ?: error_create("%s was not found: put it or a .dwp file in a --debug-dir",
				       name.text);
}
