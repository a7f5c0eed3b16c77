/*
 * The table of functions and lines that Go's runtime needs for its tracebacks, and that therefore
 * survives stripping: .gopclntab, in the forms of Go 1.16 and later.
 *
 * It is found through the runtime's `moduledata`, since an external linker may merge its section
 * into another, and since only that says where the code and the trees of inlined calls begin.
 */
#pragma once

#include "common/elf_file.h"

struct go_table;

/*
 * *table is NULL if the file has none that can be read. The file must outlive the table, and owns
 * all the strings that this gives out.
 */
MUST_CHECK struct error *go_table_open(const struct elf_file *file, struct go_table **table);
void go_table_destroy(struct go_table *table);
DEFINE_AUTO(struct go_table, go_table_destroy)

/* Names are as in tracebacks, without the ".abi0" that a symbol table adds to assembly's. */
const struct elf_symbol *go_table_function_at(const struct go_table *table, uint64_t address);

bool go_table_has_function(const struct go_table *table, const char *name);

struct go_place {
	const char *function;
	const char *file;
	uint32_t line;
};

/*
 * Gives the address's place and then each call at which that was inlined, and returns their number.
 * That is 0 if the table has no line for the address, is damaged there, or needs more room.
 */
size_t go_table_places(struct go_table *table, uint64_t address, struct go_place *places,
		       size_t room);
