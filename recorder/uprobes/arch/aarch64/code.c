#include "recorder/uprobes/arch/aarch64/probing.h"
#include "recorder/uprobes/imports.h"
#include "recorder/uprobes/reading.h"

enum { ARGUMENT_REGISTERS = 8, MAX_RUN_SIZE = 16 << 10, MAX_STUB_SIZE = 24 };

/* What the instructions since the last branch have done. */
struct run {
	uint32_t sums; /* a bit for each register that holds the sum of two others */
	bool has_popped;
};

static struct code_bytes code_at(struct binary *binary, uint64_t address, uint64_t size)
{
	struct cursor bytes = elf_file_read(binary->elf, address, size);
	return (struct code_bytes){ bytes.at, cursor_left(&bytes), address };
}

/* Instructions have one length, so code can be followed from any of them to the next jump. */
uint64_t measure_unmarked_part(struct binary *binary, uint64_t start)
{
	const GElf_Phdr *segment = elf_file_segment_at(binary->elf, start);
	if (!segment || !(segment->p_flags & PF_X))
		return 0;
	struct code_bytes code = code_at(
		binary, start, MIN(segment->p_vaddr + segment->p_filesz - start, MAX_RUN_SIZE));
	struct instruction instruction;
	for (size_t at = 0; instruction_decode(code, at, &instruction); at += LENGTH) {
		if (instruction_ends_flow(&instruction) || code_breakpoint_size(code.bytes + at))
			return at + LENGTH;
	}
	return 0;
}

static void follow(struct run *run, uint32_t word)
{
	bool is_sum = (word & 0xff000000) == 0x8b000000;
	run->sums = (run->sums & ~(1U << a64_rd(word))) | (uint32_t)is_sum << a64_rd(word);
	run->has_popped |= words_popped(word) > 0;
}

static const char *callee_in_slot(struct binary *binary, uint64_t slot)
{
	return slot ? import_name(binary->elf, slot) : NULL;
}

/* Before LLVM 15, the CFI of an epilogue still has the frame. */
static struct error *read_indirect_jump(struct reading *reading, struct function_exit exit,
					uint64_t slot, struct run run, bool *has_bare_switch)
{
	struct binary *binary = reading->binary;
	exit.callee = callee_in_slot(binary, slot);
	reading->code->has_computed_jump |= !exit.callee;
	if (!run.has_popped && !may_be_frameless(binary, exit.address))
		return NULL;
	if (!(run.sums >> a64_rn(word_at(binary, exit.address)) & 1))
		return reading_add_tail_call(reading, exit);

	/* It is a switch, whose cases are read only if they are known to be in this part. */
	uint64_t start;
	uint64_t size;
	reading->code->understood &= binary_function_extent(binary, exit.address, &start, &size);
	*has_bare_switch = true;
	return NULL;
}

static struct error *read_jump(struct reading *reading, struct part part, struct function_exit exit,
			       uint64_t target)
{
	struct binary *binary = reading->binary;
	if (binary_in_plt(binary, target))
		exit.callee = callee_in_slot(
			binary, code_slot_of_plt_entry(code_at(binary, target, MAX_STUB_SIZE)));
	struct function_jump jump = { exit.address, exit.address + LENGTH, target };
	return reading_add_jump(reading, part, jump, exit);
}

static struct error *read_part(struct reading *reading, struct part part)
{
	struct function_code *code = reading->code;
	size_t exits_before = code->exits.count;
	struct code_bytes bytes = code_at(reading->binary, part.start, part.size);
	struct run run = { 0 };
	bool has_bare_switch = false;
	bool holds_data = false;
	struct instruction instruction;
	size_t at = 0;
	for (; instruction_decode(bytes, at, &instruction); at += LENGTH) {
		uint32_t word = a64_word(bytes.bytes + at);
		struct function_exit exit = { .address = part.start + at,
					      .kind = instruction_ends_flow(&instruction)
							      ? EXIT_TAIL_CALL
							      : EXIT_CONDITIONAL_TAIL_CALL,
					      .is_refused = !may_be_probed(word) };
		holds_data |=
			a64_is_literal_load(word) && instruction.target - part.start < part.size;
		if (instruction.flow == FLOW_RETURN) {
			exit.kind = EXIT_RETURN;
			TRY(VECTOR_PUSH(&code->exits, exit));
		} else if (instruction.flow == FLOW_INDIRECT_JUMP) {
			TRY(read_indirect_jump(reading, exit, instruction.target, run,
					       &has_bare_switch));
		} else if (instruction_is_direct(&instruction) && instruction.flow != FLOW_CALL) {
			TRY(read_jump(reading, part, exit, instruction.target));
		}
		follow(&run, word);
		if (instruction_ends_flow(&instruction) || instruction_is_call(&instruction))
			run = (struct run){ 0 };
	}

	/* A breakpoint in data does harm, so no exit of code that holds any is probed. */
	if (holds_data || at != part.size) {
		code->exits.count = exits_before;
		code->understood = false;
	}
	/* An indirect branch may lead straight to a function's start, or to any case of a switch.
	 */
	for (size_t index = exits_before; index < code->exits.count; index++) {
		struct function_exit *exit = &code->exits.items[index];
		uint64_t start = 0;
		uint64_t size;
		binary_function_extent(reading->binary, exit->address, &start, &size);
		exit->is_refused |= exit->kind == EXIT_RETURN &&
				    (has_bare_switch || exit->address == start) &&
				    may_carry_branch_type(reading->binary);
	}
	return NULL;
}

static struct function_exit *return_at(struct function_code *code, uint64_t address)
{
	VECTOR_FOR_EACH(exit, &code->exits) {
		if (exit->address == address && exit->kind == EXIT_RETURN)
			return exit;
	}
	return NULL;
}

/*
 * Where a simulated first instruction leads straight to a `ret`, that instruction is left to the
 * CPU, and the probes stand on the places that come after it.
 */
static void let_cpu_clear_branch_type(struct binary *binary, struct function_code *code)
{
	struct instruction first;
	if (code->entry != code->start || !is_simulated(word_at(binary, code->start)) ||
	    !instruction_decode(code_at(binary, code->start, LENGTH), 0, &first) ||
	    instruction_is_call(&first) || !may_carry_branch_type(binary))
		return;
	uint64_t next = instruction_ends_flow(&first) ? 0 : code->start + LENGTH;
	uint64_t target = instruction_is_direct(&first) ? first.target : 0;
	struct function_exit *exit = return_at(code, next) ?: return_at(code, target);
	if (!exit) {
		code->is_refused |= first.flow == FLOW_RETURN;
		return;
	}
	uint64_t other = exit->address == next ? target : next;
	uint64_t start;
	uint64_t size;
	/* Past a jump into another function, a call of that would be taken for one of this. */
	if (!binary_function_extent(binary, code->start, &start, &size) ||
	    (target && target - start >= size)) {
		code->is_refused = true;
		return;
	}
	exit->is_also_entry = true;
	uint32_t word = word_at(binary, code->start);
	code->enters_too_late = only_computes(word) && a64_rd(word) < ARGUMENT_REGISTERS;
	code->entry = other ?: exit->address;
	VECTOR_FOR_EACH(jump, &code->jumps)
		code->restarts |= jump->target == code->entry && jump->address != code->start;
}

struct error *function_code_read(struct binary *binary, uint64_t address,
				 struct function_code *code)
{
	*code = (struct function_code){
		.start = address,
		.entry = find_simulated_entry(binary, address, ARGUMENT_REGISTERS),
		.understood = true,
	};
	struct reading reading CLEANUP(reading_deinit) = { .binary = binary, .code = code };
	TRY(reading_add_part(&reading, address));
	for (size_t index = 0; index < reading.parts.count; index++)
		TRY(read_part(&reading, reading.parts.items[index]));
	reading_finish(&reading);
	let_cpu_clear_branch_type(binary, code);
	code->is_refused |= !may_be_probed(word_at(binary, code->entry));
	return NULL;
}
