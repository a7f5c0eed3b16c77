#include "recorder/targets/stripped_allocator.h"

#include <string.h>

#include "common/allocator_functions.h"

/* tcmalloc has no row: it replaces malloc, and so keeps its dynamic symbols. */
static const struct bundled_allocator {
	const char *name;
	const char *message;
	const char *idle_beside; /* a function of a program that has it and seldom uses it */
} allocators[] = {
	{ "jemalloc", "<jemalloc>: ", NULL },
	{ "mimalloc", "mimalloc: warning: ", "PyMem_Malloc" },
};

enum { PIECE_SIZE = 64 << 10, LONGEST_MESSAGE = 32 };

/* The section is read in pieces, since libelf would keep all of it in memory. */
static const struct bundled_allocator *search_constants(const struct binary *binary, char *piece)
{
	GElf_Shdr section;
	if (!elf_file_section(binary->elf, ".rodata", &section))
		return NULL;
	for (uint64_t done = 0; done < section.sh_size; done += PIECE_SIZE - LONGEST_MESSAGE) {
		ssize_t size =
			pread(binary->descriptor, piece, MIN(PIECE_SIZE, section.sh_size - done),
			      (off_t)(section.sh_offset + done));
		if (size <= 0)
			break;
		for (size_t index = 0; index < ARRAY_LENGTH(allocators); index++) {
			const char *message = allocators[index].message;
			if (memmem(piece, size, message, strlen(message)))
				return &allocators[index];
		}
	}
	return NULL;
}

struct error *stripped_allocator_warn(struct binary *binary, struct pipeline *pipeline)
{
	/* Both keep their caches in thread-local storage, which spares most files the search. */
	if (binary->searched_for_allocator || !elf_file_segment(binary->elf, PT_TLS))
		return NULL;
	binary->searched_for_allocator = true;
	char *piece AUTO_FREE = NULL;
	TRY_ALLOCATE(piece, PIECE_SIZE);
	const struct bundled_allocator *found = search_constants(binary, piece);
	if (!found)
		return NULL;

	const struct elf_symbol *symbols;
	size_t count;
	TRY(elf_file_functions(binary->elf, &symbols, &count));
	struct allocator_evidence evidence = { 0 };
	for (const struct elf_symbol *symbol = symbols; symbol < symbols + count; symbol++) {
		if (found->idle_beside && strcmp(symbol->name, found->idle_beside) == 0)
			return NULL;
		struct allocator_name name = allocator_function_find(symbol->name);
		if (name.function)
			allocator_evidence_add(&evidence, name, symbol->local);
	}
	if (allocator_evidence_suffices(&evidence))
		return NULL;
	return pipeline_warn(
		pipeline, SOURCE_HEAP, EVERY_PROCESS,
		"the calls of %s in %s are unseen: its symbols are stripped, or have a "
		"prefix that Reel does not know; record a build that has the usual ones",
		found->name, binary->path);
}
