/*
 * A target's unwind data can be anything. The input is the address of .eh_frame_hdr in 8 bytes, its
 * size in 2, that section, and then .eh_frame.
 */
#include "common/cleanup.h"
#include "common/macros.h"
#include "common/unwind/rules.h"
#include "tests/fuzz/fuzzer.h"

static bool lies_within(struct cursor part, struct cursor whole)
{
	return part.at >= whole.at && part.at <= part.end && part.end <= whole.end;
}

static void look_up(const struct eh_frame *frames, uint64_t entry, uint64_t address)
{
	struct fde found;
	if (eh_frame_find(frames, address, &found)) {
		REQUIRE(address - found.start < found.size);
		REQUIRE(lies_within(found.instructions, frames->entries));
		REQUIRE(lies_within(found.initial_instructions, frames->entries));
	}
	rule_from_eh_frame(frames, entry, address, &(struct rule_workspace){ 0 });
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

	struct eh_frame frames = { .entries = input };
	eh_frame_read_header(&frames, header, header_address);
	look_up(&frames, 0, header_address);

	struct fde function;
	uint64_t entry = 0;
	for (uint64_t next = 0, offset; eh_frame_next(&frames, &next, &offset, &function);) {
		REQUIRE(offset < next && next <= cursor_left(&input));
		entry = entry ?: function.start;
		const uint64_t steps[] = { 0, 11, function.size / 2, function.size - 1,
					   function.size };
		for (size_t index = 0; index < ARRAY_LENGTH(steps); index++)
			look_up(&frames, entry, function.start + steps[index]);
	}
	return 0;
}
