/* The addresses that units and their entries cover. */
#pragma once

#include "analyzer/symbols/dwarf/dwarf_file.h"

typedef VECTOR(struct address_range) range_vector;

/* Replaces `ranges` with those of an entry. */
MUST_CHECK struct error *dwarf_entry_ranges(const struct dwarf_unit *unit, Dwarf_Die entry,
					    range_vector *ranges);

/* Steps over one unit's part of .debug_aranges, and replaces `ranges` with what it lists. */
MUST_CHECK struct error *dwarf_next_unit_ranges(struct cursor *section, uint64_t *unit_offset,
						range_vector *ranges);
