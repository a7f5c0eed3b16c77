#include "recorder/targets/python.h"

#include <string.h>

#include "recorder/agent/patches/instruction.h"

struct symbol_lists {
	struct elf_file *elf;
	const struct elf_symbol *symbols[2];
	size_t counts[2];
};

static const struct elf_symbol *find_named(const struct symbol_lists *lists, const char *name)
{
	for (size_t list = 0; list < ARRAY_LENGTH(lists->symbols); list++) {
		for (size_t index = 0; index < lists->counts[list]; index++) {
			if (strcmp(lists->symbols[list][index].name, name) == 0)
				return &lists->symbols[list][index];
		}
	}
	return NULL;
}

static const void *find_symbol(void *module, const char *name, __u64 size)
{
	const struct symbol_lists *lists = module;
	const struct elf_symbol *symbol = find_named(lists, name);
	if (!symbol || !size)
		return symbol;
	struct cursor bytes = elf_file_read(lists->elf, symbol->address, size);
	return cursor_left(&bytes) == size ? bytes.at : NULL;
}

/* This spares reading all symbols of every library. A static program has only the section. */
static bool may_have_python(const struct elf_file *elf)
{
	GElf_Shdr header;
	if (elf_file_section(elf, ".PyRuntime", &header))
		return true;
	if (!elf_file_section(elf, ".dynstr", &header))
		return false;
	struct cursor names = elf_file_read(elf, header.sh_addr, header.sh_size);
	return memmem(names.at, cursor_left(&names), PYTHON_HALLMARK, sizeof(PYTHON_HALLMARK));
}

bool python_loop_has(const struct python_binary *python, uint64_t address)
{
	for (size_t index = 0; index < PYTHON_MAX_LOOP_PARTS; index++) {
		if (address - python->loop[index].start < python->loop[index].size)
			return true;
	}
	return false;
}

/* A stripped file has no name for the cold part. A jump that keeps the frame leads there. */
static void find_loop_parts(struct binary *binary, struct python_binary *python)
{
	size_t count = 1;
	for (const struct python_loop_part *part = python->loop; part < python->loop + count;
	     part++) {
		struct cursor bytes = elf_file_read(binary->elf, part->start, part->size);
		struct code_bytes code = { bytes.at, cursor_left(&bytes), part->start };
		struct instruction instruction;
		for (size_t offset = 0; count < PYTHON_MAX_LOOP_PARTS && offset < code.size;
		     offset += instruction.length) {
			if (!instruction_decode(code, offset, &instruction))
				instruction =
					(struct instruction){ .length = INSTRUCTION_ALIGNMENT };
			struct python_loop_part *added = &python->loop[count];
			count += (instruction.flow == FLOW_JUMP ||
				  instruction.flow == FLOW_BRANCH) &&
				 !python_loop_has(python, instruction.target) &&
				 !rule_is_frameless(binary_rule(binary, instruction.target)) &&
				 binary_function_extent(binary, instruction.target, &added->start,
							&added->size);
		}
	}
}

static struct error *search(struct binary *binary)
{
	struct symbol_lists lists = { .elf = binary->elf };
	TRY(elf_file_functions(binary->elf, &lists.symbols[0], &lists.counts[0]));
	if (!find_named(&lists, PYTHON_HALLMARK))
		return NULL;
	TRY(elf_file_variables(binary->elf, &lists.symbols[1], &lists.counts[1]));
	TRY_ALLOCATE(binary->python, 1);
	struct python_binary *python = binary->python;
	python->module = binary->module;
	const struct elf_symbol *runtime = find_named(&lists, "_PyRuntime");
	const struct elf_symbol *loop = find_named(&lists, "_PyEval_EvalFrameDefault");
	python->is_known =
		python_identify(find_symbol, &lists, &python->version, &python->layout) &&
		runtime && loop;
	if (python->is_known) {
		python->runtime = runtime->address;
		python->loop[0] = (struct python_loop_part){ loop->address, loop->size };
		find_loop_parts(binary, python);
	}
	return NULL;
}

struct error *binary_python(struct binary *binary, const struct python_binary **python)
{
	if (!binary->searched_for_python && may_have_python(binary->elf))
		TRY(search(binary));
	binary->searched_for_python = true;
	*python = binary->python;
	return NULL;
}
