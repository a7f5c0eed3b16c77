#include "common/unwind/go_code.h"

/* Go's runtime/symtab.go and runtime2.go define all of these. */
#define MAGIC_OF_GO_1_18 0xfffffff0
#define MAGIC_OF_GO_1_20 0xfffffff1
enum { HEADER_COUNT = 1, HEADER_NAMES = 4, HEADER_VALUES = 7, HEADER_FUNCTIONS, HEADER_WORDS };
enum { MODULE_HEADER, MODULE_NAMES, MODULE_FUNCTIONS = 13, MODULE_TEXT = 22 };
enum { FUNCTION_NAME = 4, FUNCTION_SIZES = 16, FUNCTION_FLAGS_1_18 = 37, FUNCTION_FLAGS = 41 };
enum { FLAG_TOP_FRAME = 1, FLAG_SP_WRITE = 2 };

/* The names follow the header, after some padding. */
enum { LARGEST_HEADER = 128 };

static struct cursor from(struct cursor bytes, uint64_t offset)
{
	cursor_slice(&bytes, offset);
	return bytes;
}

static uint64_t number_at(struct cursor bytes, uint64_t offset, size_t size)
{
	bytes = from(bytes, offset);
	return cursor_unsigned(&bytes, size);
}

static uint64_t word_at(struct cursor bytes, uint64_t index)
{
	return number_at(bytes, index * 8, 8);
}

/* Linkers put the relative relocations first, in the order of their addresses. */
static uint64_t relocated(struct cursor relocations, uint64_t address)
{
	enum { RELA_OFFSET, RELA_INFO, RELA_ADDEND, RELA_WORDS };

	uint64_t relative = word_at(relocations, RELA_INFO);
	for (uint64_t low = 0, high = cursor_left(&relocations) / 8 / RELA_WORDS; low < high;) {
		uint64_t middle = (low + high) / 2;
		struct cursor entry = from(relocations, middle * RELA_WORDS * 8);
		if (word_at(entry, RELA_INFO) != relative || word_at(entry, RELA_OFFSET) > address)
			high = middle;
		else if (word_at(entry, RELA_OFFSET) < address)
			low = middle + 1;
		else
			return word_at(entry, RELA_ADDEND);
	}
	return 0;
}

static uint64_t pointer_at(const struct go_search *search, uint64_t index)
{
	return word_at(search->data, index)
		       ?: relocated(search->relocations, search->data_address + index * 8);
}

bool go_code_find(struct go_code *code, const struct go_search *search)
{
	for (uint64_t at = 0; at + MODULE_TEXT < cursor_left(&search->data) / 8; at++) {
		/* A slice has its length, and then its capacity. */
		uint64_t length = word_at(search->data, at + MODULE_FUNCTIONS + 1);
		if (!length || length != word_at(search->data, at + MODULE_FUNCTIONS + 2))
			continue;
		uint64_t address = pointer_at(search, at + MODULE_HEADER);
		uint64_t names = pointer_at(search, at + MODULE_NAMES) - address;
		uint64_t functions = pointer_at(search, at + MODULE_FUNCTIONS) - address;
		if (!address || names / 8 < HEADER_WORDS || names > LARGEST_HEADER)
			continue;
		struct cursor header = search->read(search->module, address, names);
		uint64_t magic = number_at(header, 0, 4);
		if ((magic != MAGIC_OF_GO_1_18 && magic != MAGIC_OF_GO_1_20) ||
		    word_at(header, HEADER_NAMES) != names ||
		    word_at(header, HEADER_FUNCTIONS) != functions)
			continue;
		*code = (struct go_code){ search->read(search->module, address, functions + length),
					  address, pointer_at(search, at + MODULE_TEXT) };
		return true;
	}
	return false;
}

/* A run of pairs: how the size changes, and for how many bytes of code it then holds. */
static bool read_sizes(struct cursor sizes, uint64_t offset, struct go_frame *frame)
{
	bool is_found = false;
	uint32_t size = -1;
	for (uint64_t start = 0, change; (change = cursor_varint(&sizes)) || !start;) {
		size += -(change & 1) ^ change >> 1;
		uint64_t length = cursor_varint(&sizes);
		if (sizes.failed)
			return false;
		frame->has_any |= size != 0;
		if (offset - start < length) {
			frame->size = size;
			is_found = size < INT32_MAX / 2;
		}
		start += length;
	}
	return is_found;
}

bool go_code_frame_at(const struct go_code *code, uint64_t address, struct go_frame *frame)
{
	/* Each row has a function's start, and where its description is. One more has the end. */
	struct cursor table = code->table;
	struct cursor rows = from(table, word_at(table, HEADER_FUNCTIONS));
	uint64_t count = word_at(table, HEADER_COUNT);
	uint64_t offset = address - code->text;
	if (!count || count >= cursor_left(&rows) / 8 || offset < number_at(rows, 0, 4) ||
	    offset >= number_at(rows, count * 8, 4))
		return false;
	uint64_t low = 0;
	for (uint64_t high = count; high - low > 1;) {
		uint64_t middle = (low + high) / 2;
		if (offset < number_at(rows, middle * 8, 4))
			high = middle;
		else
			low = middle;
	}

	struct cursor function = from(rows, number_at(rows, low * 8 + 4, 4));
	struct cursor name =
		from(table, word_at(table, HEADER_NAMES) + number_at(function, FUNCTION_NAME, 4));
	bool is_old = number_at(table, 0, 4) == MAGIC_OF_GO_1_18;
	uint64_t flags = number_at(function, is_old ? FUNCTION_FLAGS_1_18 : FUNCTION_FLAGS, 1);
	*frame = (struct go_frame){ .name = cursor_string(&name),
				    .start = code->text + number_at(rows, low * 8, 4),
				    .is_outermost = flags & FLAG_TOP_FRAME,
				    .sets_sp = flags & FLAG_SP_WRITE };
	uint64_t sizes = number_at(function, FUNCTION_SIZES, 4);
	return sizes && read_sizes(from(table, word_at(table, HEADER_VALUES) + sizes),
				   address - frame->start, frame);
}
