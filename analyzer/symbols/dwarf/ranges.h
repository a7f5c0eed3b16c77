/* The address ranges that CUs and DIEs cover. */
#pragma once

#include "analyzer/symbols/dwarf/file.h"

typedef VECTOR(struct address_range) range_vector;

/* Replaces `ranges` with the DIE's: DW_AT_low_pc to DW_AT_high_pc, or DW_AT_ranges. */
MUST_CHECK struct error *dwarf_die_ranges(const struct dwarf_unit *unit, Dwarf_Die die,
					  range_vector *ranges);

/* Steps over one CU's part of .debug_aranges, and replaces `ranges` with what it lists. */
MUST_CHECK struct error *dwarf_next_aranges(struct cursor *section, uint64_t *unit_offset,
					    range_vector *ranges);
