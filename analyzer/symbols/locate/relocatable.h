/*
 * Relocatable (ET_REL) files, which is what kernel modules are. Their sections have no addresses
 * and their DWARF is not relocated. Both are done here, at addresses that are made up.
 */
#pragma once

#include "analyzer/symbols/locate/debug_file.h"
#include "common/buffer.h"

/* Fills `section_addresses`. */
MUST_CHECK struct error *relocatable_lay_out(struct debug_file *file);

/* Returns the index of this section's SHT_RELA section, or 0, as it does for any linked file. */
size_t relocatable_find_relocations(const struct debug_file *file, size_t section);

MUST_CHECK struct error *relocatable_apply(const struct debug_file *file, size_t relocations,
					   struct buffer *contents);

/* Returns a symbol's address, or 0 unless exactly one has the name. It serves linked files too. */
uint64_t relocatable_symbol_address(const struct debug_file *file, const char *name);

/* Returns the made-up addresses of .text. */
struct address_range relocatable_text(const struct debug_file *file);
