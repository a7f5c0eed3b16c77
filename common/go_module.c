#include "common/go_module.h"

/* Go's runtime/symtab.go defines these indexes of words. */
enum { HEADER_COUNT = 1, HEADER_PARTS_1_16 = 3, HEADER_PARTS };
enum { MODULE_TABLE, MODULE_PARTS, MODULE_TEXT = 22, FUNCDATA_1_18 = 38, FUNCDATA_1_20 = 40 };

/* The names follow the header, after some padding. */
enum { SMALLEST_HEADER = 64, LARGEST_HEADER = 128 };

/* Each costs a read of the file. */
enum { MOST_CANDIDATES = 4096 };

enum { WORD = 8, SLICE_WORDS = 3 };

static uint64_t word_at(struct cursor bytes, uint64_t index)
{
	cursor_slice(&bytes, index * WORD);
	return cursor_unsigned(&bytes, WORD);
}

/* Linkers put the relative relocations first, in the order of their addresses. */
uint64_t go_relocated(struct cursor relocations, uint64_t address)
{
	enum { RELA_OFFSET, RELA_INFO, RELA_ADDEND, RELA_WORDS };

	uint64_t relative = word_at(relocations, RELA_INFO);
	for (uint64_t low = 0, high = cursor_left(&relocations) / WORD / RELA_WORDS; low < high;) {
		uint64_t middle = (low + high) / 2;
		uint64_t entry = middle * RELA_WORDS;
		uint64_t offset = word_at(relocations, entry + RELA_OFFSET);
		if (word_at(relocations, entry + RELA_INFO) != relative || offset > address)
			high = middle;
		else if (offset < address)
			low = middle + 1;
		else
			return word_at(relocations, entry + RELA_ADDEND);
	}
	return 0;
}

static uint64_t pointer_at(const struct go_search *search, uint64_t index)
{
	return word_at(search->data, index)
		       ?: go_relocated(search->relocations, search->data_address + index * WORD);
}

static bool may_be_module(const struct go_search *search, uint64_t at)
{
	/* A slice has its length, and then its capacity. */
	uint64_t length = word_at(search->data, at + MODULE_PARTS + 1);
	if (!length || length != word_at(search->data, at + MODULE_PARTS + 2))
		return false;
	uint64_t table = pointer_at(search, at + MODULE_TABLE);
	uint64_t header_size = pointer_at(search, at + MODULE_PARTS) - table;
	return table && header_size >= SMALLEST_HEADER && header_size <= LARGEST_HEADER;
}

/* Data is taken for moduledata if it agrees with the header that it points to. */
static bool try_module(const struct go_search *search, uint64_t at, struct go_module *module)
{
	*module = (struct go_module){ .table = pointer_at(search, at + MODULE_TABLE) };
	struct cursor header = search->read(search->file, module->table, LARGEST_HEADER);
	struct cursor start = header;
	uint64_t format = cursor_unsigned(&start, 6);
	module->format = format;
	module->instruction_size = cursor_byte(&start);
	module->function_count = word_at(header, HEADER_COUNT);
	bool is_oldest = format == GO_TABLE_OF_1_16;
	if ((!is_oldest && format != GO_TABLE_OF_1_18 && format != GO_TABLE_OF_1_20) ||
	    cursor_byte(&start) != WORD)
		return false;

	for (uint64_t part = 0; part < GO_PART_COUNT; part++) {
		uint64_t slice = at + MODULE_PARTS + SLICE_WORDS * part;
		module->parts[part].address = pointer_at(search, slice);
		module->parts[part].size = word_at(search->data, slice + 1);
		if (module->parts[part].address - module->table !=
		    word_at(header, (is_oldest ? HEADER_PARTS_1_16 : HEADER_PARTS) + part))
			return false;
	}
	/* The length of this slice counts its items, though older linkers give its bytes. */
	module->parts[GO_UNITS].size =
		module->parts[GO_FILES].address - module->parts[GO_UNITS].address;
	if (!is_oldest) {
		module->text = pointer_at(search, at + MODULE_TEXT);
		module->funcdata = pointer_at(
			search, at + (format == GO_TABLE_OF_1_18 ? FUNCDATA_1_18 : FUNCDATA_1_20));
	}
	return true;
}

bool go_module_find(const struct go_search *search, struct go_module *module)
{
	size_t candidates = 0;
	for (uint64_t at = 0; at < cursor_left(&search->data) / WORD; at++) {
		if (may_be_module(search, at) && candidates++ < MOST_CANDIDATES &&
		    try_module(search, at, module))
			return true;
	}
	return false;
}

bool go_values_next(struct go_values *values)
{
	uint32_t change = cursor_varint(&values->pairs);
	if (!change && values->end)
		return false;
	uint32_t length = cursor_varint(&values->pairs);
	values->value =
		(int32_t)((uint32_t)values->value + (change & 1 ? ~(change >> 1) : change >> 1));
	values->end += length;
	return !values->pairs.failed && (change || length);
}
