#include "recorder/sources/heap_inject/agent_file.h"

#include <elf.h>

#include "common/cleanup.h"
#include "common/hash.h"
#include "recorder/targets/ptrace/memory.h"

/* Or the compiler may go by the GOT, where arm64's linker gives all local labels one address. */
extern __attribute__((visibility("hidden"))) const uint8_t agent_file[], agent_file_end[];

__asm__(".pushsection .rodata\n"
	".balign 16\n"
	"agent_file: .incbin \"" AGENT_FILE_PATH "\"\n"
	"agent_file_end:\n"
	".popsection\n");

static_assert(sizeof(struct registry) < PLACE_OF_PYTHON_HOOKS, "the registry shares its page");

static const Elf64_Ehdr *header(void)
{
	return (const void *)agent_file;
}

/* The build makes two loaded segments: the code, and then the variables. */
static const Elf64_Phdr *variables(void)
{
	return (const Elf64_Phdr *)(agent_file + header()->e_phoff) + 1;
}

/* Copies some of the variables' first values, as they are for an agent at `base`. */
static void read_values(uint64_t base, uint64_t address, void *bytes, size_t size)
{
	memcpy(bytes, agent_file + variables()->p_offset + (address - variables()->p_vaddr), size);
	const Elf64_Shdr *sections = (const void *)(agent_file + header()->e_shoff);
	for (const Elf64_Shdr *section = sections; section < sections + header()->e_shnum;
	     section++) {
		const Elf64_Rela *relocations = (const void *)(agent_file + section->sh_offset);
		size_t count =
			section->sh_type == SHT_RELA ? section->sh_size / sizeof(*relocations) : 0;
		for (size_t index = 0; index < count; index++) {
			uint64_t value = base + relocations[index].r_addend;
			if (relocations[index].r_offset - address < size)
				memcpy((char *)bytes + (relocations[index].r_offset - address),
				       &value, sizeof(value));
		}
	}
}

struct agent_place agent_place_at(uint64_t base)
{
	uint64_t start = variables()->p_vaddr & -MACHINE_LARGEST_PAGE;
	uint64_t end = roundup(variables()->p_vaddr + variables()->p_memsz, MACHINE_LARGEST_PAGE);
	struct agent_place place = { .base = base,
				     .code_size = start,
				     .variables = { base + start, end - start },
				     .registry = base + end,
				     .size = end + MACHINE_LARGEST_PAGE };
	read_values(base, header()->e_entry, &place.layout, sizeof(place.layout));
	return place;
}

uint64_t agent_file_build(void)
{
	return hash_bytes(agent_file, agent_file_end - agent_file);
}

bool agent_file_write(int descriptor)
{
	return write(descriptor, agent_file, agent_file_end - agent_file) ==
	       agent_file_end - agent_file;
}

struct error *agent_file_initialize(const struct agent_place *place, int memory)
{
	uint8_t *values AUTO_FREE = NULL;
	TRY_ALLOCATE(values, variables()->p_filesz);
	read_values(place->base, variables()->p_vaddr, values, variables()->p_filesz);
	return memory_write(memory, place->base + variables()->p_vaddr, values,
			    variables()->p_filesz)
		       ? NULL
		       : error_create("its memory cannot be written");
}
