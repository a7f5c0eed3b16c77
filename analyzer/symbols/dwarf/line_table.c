#include "analyzer/symbols/dwarf/line_table.h"

#include "common/buffer.h"

/*
 * libdwarf cannot read a table's file names without running its whole program. So it gets a copy of
 * the header whose length says that no program follows.
 */
static void expose_header(const struct dwarf_file *file, uint64_t offset,
			  const struct line_program *program)
{
	const uint8_t *start = file->sections[SECTION_LINES].at + offset;
	size_t size = program->instructions.at - start;
	size_t escape_size = program->offset_size == 8 ? 4 : 0;
	uint64_t length = htole64(size - escape_size - program->offset_size);
	memcpy(file->line_headers + offset, start, size);
	memcpy(file->line_headers + offset + escape_size, &length, program->offset_size);
}

struct error *line_table_init(struct line_table *table, const struct dwarf_unit *unit)
{
	table->handle = unit->handle;
	struct attribute offset;
	TRY(dwarf_unit_attribute(unit, unit->cu_die, DW_AT_stmt_list, &offset));
	if (!offset.form)
		return NULL;
	struct cursor section = unit->file->sections[SECTION_LINES];
	cursor_slice(&section, offset.number);
	TRY(line_program_init(&table->program, section));
	expose_header(unit->file, offset.number, &table->program);

	struct attribute folder;
	TRY(dwarf_unit_attribute(unit, unit->cu_die, DW_AT_comp_dir, &folder));
	table->comp_dir = folder.text;
	Dwarf_Unsigned version;
	Dwarf_Small parts;
	Dwarf_Line_Context context = NULL;
	Dwarf_Error failure = NULL;
	int status = dwarf_srclines_b(unit->cu_die, &version, &parts, &context, &failure);
	if (status != DW_DLV_OK)
		return dwarf_outcome(table->handle, status, &failure)
			       ?: error_create("a line table is missing");
	table->context = context;
	return NULL;
}

void line_table_deinit(struct line_table *table)
{
	if (table->context)
		dwarf_srclines_dealloc_b(table->context);
	MAP_FOR_EACH(entry, &table->paths)
		free(entry->pointer);
	map_deinit(&table->paths);
}

/* Leaves out "." and empty parts. ".." stays, since the part before it may be a symbolic link. */
static void append_path(struct buffer *path, const char *more)
{
	if (more[0] == '/') {
		path->size = 0;
		buffer_put_byte(path, '/');
	}
	while (*more) {
		size_t length = strcspn(more, "/");
		if (length > 1 || (length == 1 && more[0] != '.')) {
			if (path->size && path->bytes[path->size - 1] != '/')
				buffer_put_byte(path, '/');
			buffer_put(path, more, length);
		}
		more += length + (more[length] == '/');
	}
}

static struct error *compose_path(const struct line_table *table, uint64_t index,
				  struct buffer *path)
{
	const char *name = NULL;
	Dwarf_Unsigned folder_index = 0;
	Dwarf_Error failure = NULL;
	TRY(dwarf_outcome(table->handle,
			  dwarf_srclines_files_data_b(table->context, index, &name, &folder_index,
						      NULL, NULL, NULL, &failure),
			  &failure));

	/* Directory 0 is the compiler's working directory; the others are relative to it. */
	const char *base = table->comp_dir;
	const char *folder = NULL;
	if (table->program.version >= 5)
		TRY(dwarf_outcome(
			table->handle,
			dwarf_srclines_include_dir_data(table->context, 0, &base, &failure),
			&failure));
	if (folder_index)
		TRY(dwarf_outcome(table->handle,
				  dwarf_srclines_include_dir_data(table->context, folder_index,
								  &folder, &failure),
				  &failure));
	append_path(path, base ?: "");
	append_path(path, folder ?: "");
	append_path(path, name ?: "");
	buffer_put_byte(path, 0);
	return buffer_check(path);
}

struct error *line_table_path(struct line_table *table, uint64_t index, const char **path)
{
	*path = NULL;
	if (!table->context || index == UINT64_MAX || (!index && table->program.version < 5))
		return NULL;
	struct map_entry *entry;
	TRY(map_insert(&table->paths, index, &entry));
	if (!entry->pointer) {
		struct buffer composed CLEANUP(buffer_deinit) = { 0 };
		TRY(compose_path(table, index, &composed));
		entry->pointer = TAKE(composed.bytes);
	}
	*path = entry->pointer;
	return NULL;
}
