/*
 * A target's unwind data can be anything. The input is the address of .eh_frame_hdr in 8 bytes, its
 * size in 2, that section, and then .eh_frame. That also stands for .debug_frame, for Go's table,
 * for the code and for the stack.
 */
#include "common/cleanup.h"
#include "common/macros.h"
#include "common/unwind/exact_step.h"
#include "recorder/agent/patches/guess.h"
#include "tests/fuzz/fuzzer.h"

static bool lies_within(struct cursor part, struct cursor whole)
{
	return part.at >= whole.at && part.at <= part.end && part.end <= whole.end;
}

static size_t read_code(void *context, uint64_t address, uint8_t *bytes, size_t size)
{
	struct cursor input = *(struct cursor *)context;
	cursor_slice(&input, address % (cursor_left(&input) + 1));
	size = MIN(size, cursor_left(&input));
	if (size)
		memcpy(bytes, input.at, size);
	return size;
}

static bool read_word(void *context, __u64 address, __u64 *value)
{
	return read_code(context, address, (uint8_t *)value, sizeof(*value)) == sizeof(*value);
}

static bool find_fde(void *module, uint64_t address, struct fde *fde, uint64_t *shift)
{
	*shift = 0;
	return unwind_module_find_fde(module, address, fde);
}

static void look_up(struct unwind_module *module, uint64_t address)
{
	struct fde found;
	if (unwind_module_find_fde(module, address, &found)) {
		REQUIRE(address - found.start < found.size);
		REQUIRE(lies_within(found.instructions, module->tables.frames.entries));
		REQUIRE(lies_within(found.initial_instructions, module->tables.frames.entries));
	}
	struct unwind_rule rule = rule_in_module(module, address, &(struct rule_workspace){ 0 });
	if (rule.kind == UNWIND_GUESS) {
		rule = guess_rule(module, address, &(struct guess_workspace){ 0 });
		REQUIRE(rule.kind == UNWIND_OUTERMOST || rule.offset >= 8);
	}
	struct exact_walk exact;
	exact_walk_begin(&exact, find_fde, module, read_word, module->context);
	exact_step(&exact, &(struct unwind_registers){ address, 64, 96, 128 },
		   &(struct unwind_thread){ 0 });
}

static void look_up_all(struct unwind_module *module, struct eh_frame *frames)
{
	size_t count = eh_frame_count_rows(frames);
	struct eh_frame_index_row *rows AUTO_FREE = calloc(count + 1, sizeof(*rows));
	struct eh_frame indexed = *frames;
	eh_frame_build_index(&indexed, rows, count);
	if (!cursor_left(&frames->index))
		*frames = indexed;
	for (size_t row = 0; row < count; row++) {
		REQUIRE(!row || rows[row - 1].function <= rows[row].function);
		struct fde function = { .start = indexed.index_base + rows[row].function };
		eh_frame_find(&indexed, function.start, &function);
		module->entry = module->entry ?: function.start;
		const uint64_t steps[] = { 0, 11, function.size / 2, function.size - 1,
					   function.size };
		for (size_t index = 0; index < ARRAY_LENGTH(steps); index++)
			look_up(module, function.start + steps[index]);
	}
	frames->index = (struct cursor){ 0 };
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, size);
	uint64_t header_address = cursor_unsigned(&input, 8);
	struct cursor header = cursor_slice(&input, cursor_unsigned(&input, 2));
	if (!cursor_left(&header))
		return 0;
	/* On its own, so that the sanitizers see a read past its end. */
	void *copy AUTO_FREE = malloc(cursor_left(&header));
	header = cursor_over(memcpy(copy, header.at, cursor_left(&header)), cursor_left(&header));

	struct unwind_module module = {
		.tables = { .frames = { .entries = input },
			    .debug_frames = { .entries = input, .is_debug_frame = true },
			    .go = { input, .text = header_address } },
		.read_code = read_code,
		.context = &input,
	};
	eh_frame_read_header(&module.tables.frames, header, header_address);
	look_up(&module, header_address);
	look_up_all(&module, &module.tables.frames);
	look_up_all(&module, &module.tables.debug_frames);
	return 0;
}
