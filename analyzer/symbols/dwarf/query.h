/* The addresses that are looked up together, and what is known about each so far. */
#pragma once

#include "analyzer/symbols/dwarf/file.h"

struct query {
	uint64_t address;
	uint32_t tag; /* the caller's own number for it */
	struct dwarf_unit *unit; /* the CU that covers it, or NULL */
	uint32_t scope; /* innermost, counted from 1; 0 if it is in none */
	bool has_line;
	uint64_t file; /* an index into the CU's line table */
	uint64_t line;
};

struct query_set {
	struct query *items; /* sorted by address */
	size_t count;
	struct address_range code; /* the extent of the whole file's code */
};

/* Returns the first query at or after an address, or the end of the set. */
static inline struct query *query_set_from(const struct query_set *set, uint64_t address)
{
	size_t low = 0;
	for (size_t high = set->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (set->items[middle].address < address)
			low = middle + 1;
		else
			high = middle;
	}
	return set->items + low;
}

/*
 * A linker keeps the DWARF of a function that it drops, and moves it to address 0 or -1. From
 * there, a long one reaches over real code.
 */
static inline bool query_set_is_code(const struct query_set *set, uint64_t start)
{
	return start >= set->code.start && start < set->code.end;
}

/* Returns the queries within a range, or none if the range is that of a dropped function. */
static inline struct query_set query_set_within(const struct query_set *set,
						struct address_range range)
{
	struct query_set within = { query_set_from(set, range.start), 0, set->code };
	size_t rest = set->items + set->count - within.items;
	while (query_set_is_code(set, range.start) && within.count < rest &&
	       within.items[within.count].address < range.end)
		within.count++;
	return within;
}
