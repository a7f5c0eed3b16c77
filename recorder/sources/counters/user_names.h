/*
 * Finds a binary's functions by a name as people type it.
 *
 * That is a symbol, or a C++ or Rust name. Parameters and template arguments may be left out, which
 * selects all overloads and instances. The compiler's specialised copies go by the original's name.
 */
#pragma once

#include "common/elf_file.h"
#include "common/vector.h"

typedef VECTOR(const struct elf_symbol *) symbol_vector;

/* Appends a symbol for each such function. */
MUST_CHECK struct error *user_names_find(struct elf_file *file, const char *typed,
					 symbol_vector *found);

/* Start with a zeroed one. `name` stays empty if none is near. */
struct near_name {
	char name[256];
	size_t distance;
};

MUST_CHECK struct error *user_names_find_near(struct elf_file *file, const char *typed,
					      struct near_name *near);
