/*
 * Steps through a unit's entries without decoding them, to find the few that libdwarf should read.
 *
 * Nearly all entries describe types. clang leaves out the links that lead past them, and libdwarf
 * then takes several times as long to get by.
 */
#pragma once

#include "analyzer/symbols/dwarf/dwarf_file.h"

/* What the entries with one abbreviation code share. */
struct entry_shape {
	Dwarf_Half tag; /* 0 if the code is undefined */
	bool has_children;
	bool has_code; /* it covers addresses */
	uint32_t first_step;
	uint32_t step_count;
};

/* A run of attributes of fixed sizes, and then one of this form, unless that is 0. */
struct skip_step {
	uint32_t size;
	uint32_t form;
};

struct entry_scanner {
	const struct dwarf_unit *unit;
	struct cursor rest;
	VECTOR(struct entry_shape) shapes; /* by code */
	VECTOR(struct skip_step) steps;
	size_t depth;
};

struct scanned_entry {
	const struct entry_shape *shape; /* NULL at the end */
	uint64_t offset; /* in the unit */
	size_t depth; /* 0 for the root */
};

/* The scanner must be zeroed, and the unit open. */
MUST_CHECK struct error *entry_scanner_init(struct entry_scanner *scanner,
					    const struct dwarf_unit *unit);
void entry_scanner_deinit(struct entry_scanner *scanner);

/* Gives every entry, each before its children. */
MUST_CHECK struct error *entry_scanner_next(struct entry_scanner *scanner,
					    struct scanned_entry *entry);
