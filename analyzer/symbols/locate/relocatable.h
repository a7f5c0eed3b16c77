/*
 * Relocatable files, which is what kernel modules are. Their sections have no addresses and their
 * DWARF is not linked, so both are done here, at addresses that mean nothing outside.
 */
#pragma once

#include "analyzer/symbols/locate/debug_file.h"
#include "common/buffer.h"

/* Fills `section_addresses`. */
MUST_CHECK struct error *relocatable_lay_out(struct debug_file *file);

/* The index of the section that relocates this one, or 0, as always in a linked file. */
size_t relocatable_find_relocations(const struct debug_file *file, size_t section);

MUST_CHECK struct error *relocatable_apply(const struct debug_file *file, size_t relocations,
					   struct buffer *contents);

/* Where the only symbol of this name is, or 0. This one serves linked files too. */
uint64_t relocatable_symbol_address(const struct debug_file *file, const char *name);

/* The extent of .text. */
struct address_range relocatable_text(const struct debug_file *file);
