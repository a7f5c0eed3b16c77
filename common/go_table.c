#include "common/go_table.h"

#include "common/go_module.h"
#include "common/vector.h"

enum {
	WORD = 8,
	MOST_SEGMENTS = 32,
	/* Go's own numbers for what a function has about its inlined calls. */
	PCDATA_INLINE_INDEX = 2,
	FUNCDATA_INLINE_TREE = 3,
};

/* What differs between the versions. runtime/symtab.go and runtime2.go define it. */
static const struct layout {
	uint32_t format;
	uint8_t reference_size; /* of code and funcdata: pointers, or else offsets from a base */
	uint8_t unread_size; /* in _func, between cuOffset and nfuncdata */
	uint8_t call_size; /* of inlinedCall */
	uint8_t call_name_at; /* parentPc follows the name */
} layouts[] = {
	{ GO_TABLE_OF_1_16, 8, 3, 20, 12 },
	{ GO_TABLE_OF_1_18, 4, 3, 20, 12 },
	{ GO_TABLE_OF_1_20, 4, 7, 16, 4 },
};

/* Bytes of the file, with the address at which they are loaded. */
struct piece {
	uint64_t address;
	struct cursor bytes;
};

struct go_table {
	const struct elf_file *file;
	struct cursor relocations;
	struct go_module module;
	const struct layout *layout;
	struct {
		bool is_read;
		struct cursor bytes;
	} parts[GO_PART_COUNT];
	VECTOR(struct elf_symbol) functions; /* as in the table, which has them by address */
};

/* The fields of _func that lead to lines. The first three are offsets in GO_VALUES. */
struct function {
	uint32_t files;
	uint32_t lines;
	uint32_t inline_indexes;
	uint32_t unit;
	uint64_t inline_tree; /* its address, or 0 */
};

void go_table_destroy(struct go_table *table)
{
	if (!table)
		return;
	vector_deinit(&table->functions);
	free(table);
}

static struct piece piece_from(struct piece piece, uint64_t offset)
{
	cursor_slice(&piece.bytes, offset);
	piece.address += offset;
	return piece;
}

static uint64_t take(const struct go_table *table, struct piece *piece, size_t size)
{
	uint64_t value = cursor_unsigned(&piece->bytes, size);
	if (!value && size == WORD)
		value = go_relocated(table->relocations, piece->address);
	piece->address += size;
	return value;
}

/* Parts are read when they are first needed, since names take only two of them. */
static struct piece part_from(struct go_table *table, enum go_part index, uint64_t offset)
{
	__auto_type part = &table->parts[index];
	uint64_t address = table->module.parts[index].address;
	if (!part->is_read) {
		part->is_read = true;
		part->bytes = elf_file_read(table->file, address, table->module.parts[index].size);
		/* Whatever starts in a part of strings then also ends in it. */
		while ((index == GO_NAMES || index == GO_FILES) && cursor_left(&part->bytes) &&
		       part->bytes.end[-1])
			part->bytes.end--;
	}
	return piece_from((struct piece){ address, part->bytes }, offset);
}

/* NULL unless a string starts there. */
static const char *string_at(struct go_table *table, enum go_part part, uint32_t offset)
{
	struct cursor rest = part_from(table, part, offset).bytes;
	return cursor_left(&rest) && rest.at[0] && (!offset || !rest.at[-1]) ? (const char *)rest.at
									     : NULL;
}

/* GO_FUNCTIONS starts with each function's entry, and the offset of its _func. */
static struct piece function_row(struct go_table *table, size_t index)
{
	return part_from(table, GO_FUNCTIONS, index * 2 * table->layout->reference_size);
}

/* Returns the function's _func, from its name on. */
static struct piece function_fields(struct go_table *table, size_t index)
{
	size_t size = table->layout->reference_size;
	struct piece row = piece_from(function_row(table, index), size);
	return piece_from(part_from(table, GO_FUNCTIONS, take(table, &row, size)), size);
}

/* A row more than there are functions has the end of the last. Damage ends the list. */
static struct error *list_functions(struct go_table *table)
{
	size_t size = table->layout->reference_size;
	for (size_t index = 0; index < table->module.function_count; index++) {
		struct piece row = function_row(table, index);
		struct piece next = function_row(table, index + 1);
		struct piece fields = function_fields(table, index);
		uint64_t start = table->module.text + take(table, &row, size);
		uint64_t end = table->module.text + take(table, &next, size);
		const char *name = string_at(table, GO_NAMES, take(table, &fields, 4));
		if (next.bytes.failed || fields.bytes.failed || end < start)
			break;
		struct elf_symbol symbol = { name, start, .size = name ? end - start : 0 };
		TRY(VECTOR_PUSH(&table->functions, symbol));
	}
	return NULL;
}

static struct cursor read_file(void *file, uint64_t address, uint64_t size)
{
	return elf_file_read(file, address, size);
}

/* The program's variables are in the last of its writable segments, so that comes first. */
static bool find_module(struct go_table *table)
{
	size_t count;
	const GElf_Phdr *segments = elf_file_segments(table->file, &count);
	for (count = MIN(count, MOST_SEGMENTS); count--;) {
		const GElf_Phdr *segment = &segments[count];
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		uint64_t start = roundup(segment->p_vaddr, WORD);
		struct go_search search = { elf_file_read(table->file, start, segment->p_filesz),
					    start, table->relocations, read_file,
					    (void *)table->file };
		if (go_module_find(&search, &table->module))
			return true;
	}
	return false;
}

struct error *go_table_open(const struct elf_file *file, struct go_table **table)
{
	*table = NULL;
	if (!elf_file_is_go(file))
		return NULL;
	struct go_table *opened AUTO(go_table_destroy) = NULL;
	TRY_ALLOCATE(opened, 1);
	opened->file = file;
	GElf_Shdr section;
	if (elf_file_section(file, ".rela.dyn", &section))
		opened->relocations = elf_file_read(file, section.sh_addr, section.sh_size);
	if (!find_module(opened))
		return NULL;
	for (opened->layout = layouts; opened->layout->format != opened->module.format;)
		opened->layout++;
	TRY(list_functions(opened));
	if (opened->functions.count)
		*table = TAKE(opened);
	return NULL;
}

const struct elf_symbol *go_table_function_at(const struct go_table *table, uint64_t address)
{
	return elf_symbol_at(table->functions.items, table->functions.count, address);
}

bool go_table_has_function(const struct go_table *table, const char *name)
{
	VECTOR_FOR_EACH(function, &table->functions) {
		if (strcmp(function->name, name) == 0)
			return true;
	}
	return false;
}

static bool read_function(struct go_table *table, size_t index, struct function *function)
{
	const struct layout *layout = table->layout;
	/* These are passed over: nameOff, args, deferreturn and pcsp. */
	struct piece fields = piece_from(function_fields(table, index), 4 * sizeof(uint32_t));
	*function = (struct function){ .files = take(table, &fields, 4) };
	function->lines = take(table, &fields, 4);
	uint64_t pcdata_count = take(table, &fields, 4);
	function->unit = take(table, &fields, 4);
	fields = piece_from(fields, layout->unread_size);
	uint64_t funcdata_count = take(table, &fields, 1);
	if (pcdata_count <= PCDATA_INLINE_INDEX || funcdata_count <= FUNCDATA_INLINE_TREE)
		return !fields.bytes.failed;

	struct piece pcdata = piece_from(fields, PCDATA_INLINE_INDEX * sizeof(uint32_t));
	function->inline_indexes = take(table, &pcdata, 4);
	size_t size = layout->reference_size;
	fields = piece_from(fields, pcdata_count * sizeof(uint32_t));
	fields = piece_from(fields, -fields.address % size + FUNCDATA_INLINE_TREE * size);
	uint64_t tree = take(table, &fields, size);
	function->inline_tree = tree == UINT32_MAX ? 0 : table->module.funcdata + tree;
	return !fields.bytes.failed;
}

/* The value that holds at a distance from a function's entry, or -1. */
static int32_t value_at(struct go_table *table, uint32_t offset, uint64_t distance)
{
	struct go_values values = go_values_at(part_from(table, GO_VALUES, offset).bytes);
	while (offset && go_values_next(&values)) {
		if (distance < values.end * table->module.instruction_size)
			return values.value;
	}
	return -1;
}

static bool read_line(struct go_table *table, const struct function *function, uint64_t distance,
		      struct go_place *place)
{
	int32_t file = value_at(table, function->files, distance);
	int32_t line = value_at(table, function->lines, distance);
	if (file < 0 || line < 0)
		return false;
	struct cursor slot =
		part_from(table, GO_UNITS, ((uint64_t)function->unit + file) * sizeof(uint32_t))
			.bytes;
	place->file = string_at(table, GO_FILES, cursor_unsigned(&slot, 4));
	place->line = line;
	return place->file && !slot.failed;
}

size_t go_table_places(struct go_table *table, uint64_t address, struct go_place *places,
		       size_t room)
{
	const struct layout *layout = table->layout;
	const struct elf_symbol *symbol = go_table_function_at(table, address);
	struct function function;
	if (!symbol || !read_function(table, symbol - table->functions.items, &function))
		return 0;
	uint64_t distance = address - symbol->address;
	for (size_t count = 0; count < room && read_line(table, &function, distance, places);
	     count++, places++) {
		int32_t index = value_at(table, function.inline_indexes, distance);
		if (index < 0) {
			places->function = symbol->name;
			return count + 1;
		}
		/* An inlined call has the distance of an instruction on the caller's line. */
		struct cursor call = elf_file_read(
			table->file, function.inline_tree + (uint64_t)index * layout->call_size,
			layout->call_size);
		cursor_slice(&call, layout->call_name_at);
		places->function = string_at(table, GO_NAMES, cursor_unsigned(&call, 4));
		distance = cursor_unsigned(&call, 4);
		/* A caller comes before its callees in the tree, so a walk cannot go in circles. */
		if (!function.inline_tree || call.failed || !places->function ||
		    value_at(table, function.inline_indexes, distance) >= index)
			break;
	}
	return 0;
}
