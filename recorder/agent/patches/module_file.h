/* Reads a module's symbols and code from the bytes of its file, which may hold anything. */
#pragma once

#include <elf.h>

#include "recorder/agent/patches/instruction.h"

struct module_file {
	const uint8_t *bytes;
	size_t size;
	const Elf64_Phdr *segments;
	size_t segment_count;
	const Elf64_Shdr *sections;
	size_t section_count;
	bool lacks_room; /* it could not be opened for want of address space */
};

/* Maps the file. False unless it is a 64-bit ELF file that has its section headers. */
bool module_file_open(struct module_file *file, const char *path);
void module_file_close(struct module_file *file);

struct symbol_table {
	const Elf64_Sym *symbols;
	size_t count;
	const char *names;
	size_t names_size;
};

/* The symbols in the section with that index. There are none if it is no sound table of them. */
struct symbol_table module_file_symbols(const struct module_file *file, size_t section);

static inline const char *symbol_table_name(const struct symbol_table *table, size_t index)
{
	return index < table->count && table->symbols[index].st_name < table->names_size
		       ? table->names + table->symbols[index].st_name
		       : "";
}

/* Addresses are the module's own, as its symbols give them. */

/* The first segment of the type that holds the address, or NULL. */
const Elf64_Phdr *module_file_segment(const struct module_file *file, uint32_t type,
				      uint64_t address);

/* The code from the address to the end of its segment. It is empty if there is none. */
struct code_bytes module_file_code(const struct module_file *file, uint64_t address);

/* The name that a call or a jump leads to through the PLT or the GOT, or "". */
const char *module_file_import(const struct module_file *file, const struct instruction *jump);
