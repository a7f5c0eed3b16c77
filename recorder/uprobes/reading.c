#include "recorder/uprobes/reading.h"

#include <string.h>

#include "recorder/agent/patches/instruction.h"

enum { MAX_MARKED_PARTS = 64, MAX_PARTS = 512, MAX_PART_SIZE = 1 << 20 };

void function_code_deinit(struct function_code *code)
{
	vector_deinit(&code->exits);
	vector_deinit(&code->jumps);
}

void reading_deinit(struct reading *reading)
{
	vector_deinit(&reading->parts);
}

struct error *reading_add_part(struct reading *reading, uint64_t address)
{
	VECTOR_FOR_EACH(part, &reading->parts) {
		if (address - part->start < part->size)
			return NULL;
	}
	struct part part;
	bool is_marked = binary_function_extent(reading->binary, address, &part.start, &part.size);
	if (!is_marked)
		part = (struct part){ address, measure_unmarked_part(reading->binary, address) };
	if (reading->parts.count < (is_marked ? MAX_MARKED_PARTS : MAX_PARTS) && part.size &&
	    part.size <= MAX_PART_SIZE)
		return VECTOR_PUSH(&reading->parts, part);
	reading->code->understood = false;
	return NULL;
}

/* A library calls even its own exported functions through the PLT. */
struct error *reading_add_tail_call(struct reading *reading, struct function_exit exit)
{
	const struct elf_symbol *symbols;
	size_t count;
	TRY(elf_file_functions(reading->binary->elf, &symbols, &count));
	for (size_t index = 0; exit.callee && index < count; index++) {
		if (!symbols[index].indirect && !symbols[index].local &&
		    strcmp(symbols[index].name, exit.callee) == 0) {
			reading->code->restarts |= symbols[index].address == reading->code->start;
			return reading_add_part(reading, symbols[index].address);
		}
	}
	return VECTOR_PUSH(&reading->code->exits, exit);
}

/* The name of a function that starts there and whose end is unknown, as is usual in assembly. */
static struct error *name_endless_function(struct binary *binary, uint64_t address,
					   const char **name)
{
	uint64_t start;
	uint64_t size;
	if (binary_function_extent(binary, address, &start, &size))
		return NULL;
	const struct elf_symbol *symbols;
	size_t count;
	TRY(elf_file_functions(binary->elf, &symbols, &count));
	for (size_t index = 0; index < count; index++) {
		if (symbols[index].address == address && !symbols[index].local)
			*name = symbols[index].name;
	}
	return NULL;
}

struct error *reading_add_jump(struct reading *reading, struct part part, struct function_jump jump,
			       struct function_exit exit)
{
	struct function_code *code = reading->code;
	TRY(VECTOR_PUSH(&code->jumps, jump));
	code->restarts |= jump.target == code->start;
	if (code->start < jump.target && jump.target <= code->entry)
		code->entry = code->start; /* or a loop would hit it again */
	if (jump.target - part.start < part.size)
		return NULL;
	if (binary_in_plt(reading->binary, jump.target))
		return reading_add_tail_call(reading, exit);
	TRY(name_endless_function(reading->binary, jump.target, &exit.callee));
	return exit.callee ? VECTOR_PUSH(&code->exits, exit)
			   : reading_add_part(reading, jump.target);
}

void reading_finish(struct reading *reading)
{
	struct function_code *code = reading->code;
	struct cursor bytes = elf_file_read(reading->binary->elf, code->start, LANDING_MARK_SIZE);
	struct instruction first;
	uint64_t address = code->start;
	if (instruction_decode((struct code_bytes){ bytes.at, cursor_left(&bytes), address }, 0,
			       &first) &&
	    first.flow == FLOW_LANDING)
		address += first.length;
	const struct function_exit *exit = code->exits.count == 1 ? code->exits.items : NULL;
	if (exit && exit->kind == EXIT_TAIL_CALL && exit->address == address)
		code->stands_for = exit->callee;
}

bool may_be_frameless(struct binary *binary, uint64_t address)
{
	struct fde description;
	return rule_is_frameless(binary_rule(binary, address)) ||
	       !eh_frame_find(binary_frames(binary), address, &description);
}
