#include "common/unwind/go_code.h"

/* Go's runtime/symtab.go and runtime2.go define all of these. */
enum { QUANTUM_BYTE = 6 };
enum { HEADER_COUNT = 1, HEADER_NAMES = 4, HEADER_VALUES = 7, HEADER_FUNCTIONS };
enum { FUNCTION_NAME = 4, FUNCTION_SIZES = 16, FUNCTION_FLAGS_1_18 = 37, FUNCTION_FLAGS = 41 };
enum { FLAG_TOP_FRAME = 1, FLAG_SP_WRITE = 2 };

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

bool go_code_find(struct go_code *code, const struct go_search *search)
{
	struct go_module module;
	if (!go_module_find(search, &module) || module.format == GO_TABLE_OF_1_16)
		return false;
	uint64_t end = module.parts[GO_FUNCTIONS].address + module.parts[GO_FUNCTIONS].size;
	*code = (struct go_code){ search->read(search->file, module.table, end - module.table),
				  module.table, module.text };
	return true;
}

static bool read_sizes(struct cursor pairs, uint64_t offset, struct go_frame *frame)
{
	bool is_found = false;
	struct go_values sizes = go_values_at(pairs);
	for (uint64_t start = 0; go_values_next(&sizes); start = sizes.end) {
		frame->first_size = frame->first_size ?: (uint32_t)sizes.value;
		if (start <= offset && offset < sizes.end) {
			frame->size = sizes.value;
			is_found = frame->size < INT32_MAX / 2;
		}
	}
	return is_found && !sizes.pairs.failed;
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
	bool is_old = number_at(table, 0, 4) == GO_TABLE_OF_1_18;
	uint64_t flags = number_at(function, is_old ? FUNCTION_FLAGS_1_18 : FUNCTION_FLAGS, 1);
	*frame = (struct go_frame){ .name = cursor_string(&name),
				    .start = code->text + number_at(rows, low * 8, 4),
				    .is_outermost = flags & FLAG_TOP_FRAME,
				    .sets_sp = flags & FLAG_SP_WRITE };
	uint64_t sizes = number_at(function, FUNCTION_SIZES, 4);
	return sizes &&
	       read_sizes(from(table, word_at(table, HEADER_VALUES) + sizes),
			  (address - frame->start) / (number_at(table, QUANTUM_BYTE, 1) ?: 1),
			  frame);
}
