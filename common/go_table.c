#include "common/go_table.h"

#include "common/map.h"
#include "common/vector.h"

enum {
	WORD = 8,
	/* The names follow the header, after some padding. */
	SMALLEST_HEADER = 64,
	LARGEST_HEADER = 128,
	/* Each costs a read of the file. */
	MOST_CANDIDATES = 4096,
	MOST_SEGMENTS = 32,
	/* Go's own numbers for what a function has about its inlined calls. */
	PCDATA_INLINE_INDEX = 2,
	FUNCDATA_INLINE_TREE = 3,
};

/* The table's parts, in their order. moduledata has a slice of three words for each. */
enum part { PART_NAMES, PART_UNITS, PART_FILES, PART_VALUES, PART_FUNCTIONS, PART_COUNT };

/* Indexes of words in moduledata. */
enum { MODULE_HEADER = 0, MODULE_PARTS = 1, MODULE_TEXT = 22 };

/* What differs between the versions. runtime/symtab.go and runtime2.go define it. */
static const struct layout {
	uint32_t magic;
	uint8_t reference_size; /* of code and funcdata: pointers, or else offsets from a base */
	uint8_t parts_word; /* where the header lists its parts */
	uint8_t funcdata_base_word; /* `gofunc` in moduledata */
	uint8_t unread_size; /* in _func, between cuOffset and nfuncdata */
	uint8_t call_size; /* of inlinedCall */
	uint8_t call_name_at; /* parentPc follows the name */
} layouts[] = {
	{ 0xfffffffa, 8, 3, 0, 3, 20, 12 }, /* Go 1.16 */
	{ 0xfffffff0, 4, 4, 38, 3, 20, 12 }, /* Go 1.18 */
	{ 0xfffffff1, 4, 4, 40, 7, 16, 4 }, /* Go 1.20 */
};

/* Bytes of the file, with the address at which they are loaded. */
struct piece {
	uint64_t address;
	struct cursor bytes;
};

struct go_table {
	const struct elf_file *file;
	struct map relocations; /* address to pointer; empty if the file holds the pointers */
	const struct layout *layout;
	uint8_t instruction_size; /* the unit of distances in code */
	uint64_t code_base;
	uint64_t funcdata_base;
	struct {
		uint64_t address;
		uint64_t size;
		bool is_read;
		struct cursor bytes;
	} parts[PART_COUNT];
	VECTOR(struct elf_symbol) functions; /* as in the table, which has them by address */
};

/* The fields of _func that lead to lines. The first three are offsets in PART_VALUES. */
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
	map_deinit(&table->relocations);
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
	const struct map_entry *relocation =
		!value && size == WORD ? map_find(&table->relocations, piece->address) : NULL;
	piece->address += size;
	return relocation ? relocation->value : value;
}

static uint64_t word_of(const struct go_table *table, struct piece piece, size_t index)
{
	piece = piece_from(piece, index * WORD);
	return take(table, &piece, WORD);
}

/* Parts are read when they are first needed, since names take only two of them. */
static struct piece part_from(struct go_table *table, enum part index, uint64_t offset)
{
	__auto_type part = &table->parts[index];
	if (!part->is_read) {
		part->is_read = true;
		part->bytes = elf_file_read(table->file, part->address, part->size);
		/* Whatever starts in a part of strings then also ends in it. */
		while ((index == PART_NAMES || index == PART_FILES) && cursor_left(&part->bytes) &&
		       part->bytes.end[-1])
			part->bytes.end--;
	}
	return piece_from((struct piece){ part->address, part->bytes }, offset);
}

/* NULL unless a string starts there. */
static const char *string_at(struct go_table *table, enum part part, uint32_t offset)
{
	struct cursor rest = part_from(table, part, offset).bytes;
	return cursor_left(&rest) && rest.at[0] && (!offset || !rest.at[-1]) ? (const char *)rest.at
									     : NULL;
}

/* PART_FUNCTIONS starts with each function's entry, and the offset of its _func. */
static struct piece function_row(struct go_table *table, size_t index)
{
	return part_from(table, PART_FUNCTIONS, index * 2 * table->layout->reference_size);
}

/* Returns the function's _func, from its name on. */
static struct piece function_fields(struct go_table *table, size_t index)
{
	size_t size = table->layout->reference_size;
	struct piece row = piece_from(function_row(table, index), size);
	return piece_from(part_from(table, PART_FUNCTIONS, take(table, &row, size)), size);
}

/* A row more than there are functions has the end of the last. Damage ends the list. */
static struct error *list_functions(struct go_table *table, uint64_t count)
{
	size_t size = table->layout->reference_size;
	for (size_t index = 0; index < count; index++) {
		struct piece row = function_row(table, index);
		struct piece next = function_row(table, index + 1);
		struct piece fields = function_fields(table, index);
		uint64_t start = table->code_base + take(table, &row, size);
		uint64_t end = table->code_base + take(table, &next, size);
		const char *name = string_at(table, PART_NAMES, take(table, &fields, 4));
		if (next.bytes.failed || fields.bytes.failed || end < start)
			break;
		struct elf_symbol symbol = { name, start, .size = name ? end - start : 0 };
		TRY(VECTOR_PUSH(&table->functions, symbol));
	}
	return NULL;
}

/* Data is taken for moduledata if it agrees with the header that it points to. */
static struct error *try_module(struct go_table *table, struct piece module)
{
	uint64_t address = word_of(table, module, MODULE_HEADER);
	struct piece header = { address, elf_file_read(table->file, address, LARGEST_HEADER) };
	struct cursor start = header.bytes;
	uint64_t magic = cursor_unsigned(&start, 6);
	table->instruction_size = cursor_byte(&start);
	const struct layout *layout = layouts;
	while (layout < layouts + ARRAY_LENGTH(layouts) && layout->magic != magic)
		layout++;
	if (layout == layouts + ARRAY_LENGTH(layouts) || cursor_byte(&start) != WORD)
		return NULL;

	for (int part = 0; part < PART_COUNT; part++) {
		table->parts[part].address = word_of(table, module, MODULE_PARTS + 3 * part);
		table->parts[part].size = word_of(table, module, MODULE_PARTS + 3 * part + 1);
		if (table->parts[part].address !=
		    address + word_of(table, header, layout->parts_word + part))
			return NULL;
	}
	/* The length of this slice counts its items, though older linkers give its bytes. */
	table->parts[PART_UNITS].size =
		table->parts[PART_FILES].address - table->parts[PART_UNITS].address;
	if (layout->reference_size != WORD) {
		table->code_base = word_of(table, module, MODULE_TEXT);
		table->funcdata_base = word_of(table, module, layout->funcdata_base_word);
	}
	table->layout = layout;
	return list_functions(table, word_of(table, header, 1));
}

static bool may_be_module(const struct go_table *table, struct piece data)
{
	uint64_t header = take(table, &data, WORD);
	uint64_t header_size = take(table, &data, WORD) - header;
	if (!header || header_size < SMALLEST_HEADER || header_size > LARGEST_HEADER)
		return false;
	uint64_t length = take(table, &data, WORD);
	return length && length == take(table, &data, WORD);
}

/* The program's variables are in the last of its writable segments, so that comes first. */
static struct error *find_module(struct go_table *table)
{
	size_t count;
	const GElf_Phdr *segments = elf_file_segments(table->file, &count);
	size_t candidates = 0;
	for (count = MIN(count, MOST_SEGMENTS); count-- && !table->layout;) {
		const GElf_Phdr *segment = &segments[count];
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		struct piece data = { segment->p_vaddr, elf_file_read(table->file, segment->p_vaddr,
								      segment->p_filesz) };
		for (data = piece_from(data, -data.address % WORD);
		     cursor_left(&data.bytes) && !table->layout; data = piece_from(data, WORD)) {
			if (may_be_module(table, data) && candidates++ < MOST_CANDIDATES)
				TRY(try_module(table, data));
		}
	}
	return NULL;
}

/* In a position-independent file, lld leaves the pointers 0 and has them only in relocations. */
static struct error *read_relocations(struct go_table *table)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(table->file, ".rela.dyn", &header);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Rela entry;
	for (int index = 0; data && data->d_buf && gelf_getrela(data, index, &entry); index++) {
		if (!GELF_R_SYM(entry.r_info))
			TRY(map_set(&table->relocations, entry.r_offset, entry.r_addend));
	}
	return NULL;
}

struct error *go_table_open(const struct elf_file *file, struct go_table **table)
{
	*table = NULL;
	if (!elf_file_is_go(file))
		return NULL;
	struct go_table *opened AUTO(go_table_destroy) = NULL;
	TRY_ALLOCATE(opened, 1);
	opened->file = file;
	TRY(find_module(opened));
	if (!opened->layout)
		TRY(read_relocations(opened));
	if (opened->relocations.count)
		TRY(find_module(opened));
	if (opened->functions.count)
		*table = TAKE(opened);
	return NULL;
}

const struct elf_symbol *go_table_function_at(const struct go_table *table, uint64_t address)
{
	return elf_symbol_at(table->functions.items, table->functions.count, address);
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
	function->inline_tree = tree == UINT32_MAX ? 0 : table->funcdata_base + tree;
	return !fields.bytes.failed;
}

/*
 * The value that holds at a distance from a function's entry, or -1. Values are stored as pairs of
 * a change, in zigzag form, and the length of code for which the result holds.
 */
static int32_t value_at(struct go_table *table, uint32_t offset, uint64_t distance)
{
	struct cursor pairs = part_from(table, PART_VALUES, offset).bytes;
	uint32_t value = UINT32_MAX;
	for (uint64_t end = 0; offset;) {
		uint32_t change = cursor_varint(&pairs);
		uint32_t length = cursor_varint(&pairs);
		if (pairs.failed || (!change && (end || !length)))
			break;
		value += change & 1 ? ~(change >> 1) : change >> 1;
		end += (uint64_t)length * table->instruction_size;
		if (distance < end)
			return (int32_t)value;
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
		part_from(table, PART_UNITS, ((uint64_t)function->unit + file) * sizeof(uint32_t))
			.bytes;
	place->file = string_at(table, PART_FILES, cursor_unsigned(&slot, 4));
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
		/* An inlined call has the distance of an instruction that is on the caller's line.
		 */
		struct cursor call = elf_file_read(
			table->file, function.inline_tree + (uint64_t)index * layout->call_size,
			layout->call_size);
		cursor_slice(&call, layout->call_name_at);
		places->function = string_at(table, PART_NAMES, cursor_unsigned(&call, 4));
		distance = cursor_unsigned(&call, 4);
		/* A caller comes before its callees in the tree, so a walk cannot go in circles. */
		if (!function.inline_tree || call.failed || !places->function ||
		    value_at(table, function.inline_indexes, distance) >= index)
			break;
	}
	return 0;
}
