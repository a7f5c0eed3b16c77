/*
 * Steps through a CU's DIEs without decoding them, to find the few that libdwarf should read.
 *
 * Nearly all DIEs describe types. clang leaves out the DW_AT_sibling links that lead past them, and
 * libdwarf then takes several times as long as this scanner to skip them.
 */
#pragma once

#include "analyzer/symbols/dwarf/file.h"

/* What the DIEs with one abbreviation code share, and the steps that skip their attributes. */
struct abbreviation {
	Dwarf_Half tag; /* 0 if the code is undefined */
	bool has_children;
	bool has_code; /* it has DW_AT_high_pc or DW_AT_ranges */
	uint32_t first_step;
	uint32_t step_count;
};

/* Skips `size` bytes of fixed-size attributes, and then one value of `form`, unless that is 0. */
struct skip_step {
	uint32_t size;
	uint32_t form;
};

struct die_scanner {
	const struct dwarf_unit *unit;
	struct cursor rest;
	VECTOR(struct abbreviation) abbreviations; /* by code */
	VECTOR(struct skip_step) steps;
	size_t depth;
};

struct scanned_die {
	const struct abbreviation *abbreviation; /* NULL at the end */
	uint64_t offset; /* from the CU's start */
	size_t depth; /* 0 for the CU's own DIE */
};

/* The scanner must be zeroed, and the CU open. */
MUST_CHECK struct error *die_scanner_init(struct die_scanner *scanner,
					  const struct dwarf_unit *unit);
void die_scanner_deinit(struct die_scanner *scanner);

/* Gives every DIE in turn, each before its children. */
MUST_CHECK struct error *die_scanner_next(struct die_scanner *scanner, struct scanned_die *die);
