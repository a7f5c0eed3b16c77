/*
 * The DWARF of one file, as units that are opened one by one.
 *
 * Given a whole file, libdwarf reads the head of every unit in front of the one asked for, and
 * stops at the first that is damaged. So each unit gets a handle of its own that holds nothing
 * else, and what leads from one unit or file to another is followed here.
 */
#pragma once

#include "analyzer/symbols/dwarf/dwarf_library.h"
#include "analyzer/symbols/locate/debug_file.h"

enum dwarf_section {
	/* libdwarf reads these: */
	SECTION_INFO,
	SECTION_ABBREVIATIONS,
	SECTION_LINES,
	SECTION_STRINGS,
	SECTION_LINE_STRINGS,
	SECTION_STRING_OFFSETS,
	SECTION_ADDRESSES,
	/* A split unit takes these from two files, so they are read here: */
	SECTION_RANGES,
	SECTION_RANGE_LISTS,
	SECTION_UNIT_RANGES,
	SECTION_COUNT,
};

struct dwarf_unit {
	struct dwarf_file *file;
	uint64_t offset; /* in SECTION_INFO */
	uint64_t size;
	/* While it is open: */
	struct dwarf_handle *handle;
	Dwarf_Die root;
	Dwarf_Off abbreviations; /* offset in SECTION_ABBREVIATIONS */
	Dwarf_Half version;
	Dwarf_Half offset_size;
	uint64_t split_id; /* shared by a skeleton and its split unit */
	const struct dwarf_unit *skeleton; /* of a split unit; for any other, the unit itself */
	uint64_t base_address;
	uint64_t addresses_base;
	uint64_t range_lists_base;
	uint64_t split_ranges_base;
};

struct dwarf_file {
	struct cursor sections[SECTION_COUNT];
	uint8_t *line_headers; /* what libdwarf sees of SECTION_LINES: zeros until one is needed */
	bool split;
	struct dwarf_file *supplement; /* NULL if there is none, or it was not found */
	VECTOR(struct dwarf_unit) units; /* by offset */
	bool units_cut; /* damage hides the units after these */
};

/* Loads the sections, which live as long as `source`. */
MUST_CHECK struct error *dwarf_file_init(struct dwarf_file *file, struct debug_file *source,
					 bool split);
void dwarf_file_deinit(struct dwarf_file *file);

/* Finds where the units lie, once the sections are final. */
MUST_CHECK struct error *dwarf_file_list_units(struct dwarf_file *file);

/* The unit that holds this offset, or NULL. */
struct dwarf_unit *dwarf_file_unit_at(const struct dwarf_file *file, uint64_t offset);

/* Steps over a length field and what it covers, and returns the latter. */
struct cursor dwarf_read_contribution(struct cursor *section, size_t *offset_size);

/* Does nothing if it is open. Only a split unit has a `skeleton`. */
MUST_CHECK struct error *dwarf_unit_open(struct dwarf_unit *unit,
					 const struct dwarf_unit *skeleton);
void dwarf_unit_close(struct dwarf_unit *unit);

/* An entry of the unit's table of addresses. */
MUST_CHECK struct error *dwarf_unit_address(const struct dwarf_unit *unit, uint64_t index,
					    uint64_t *address);

DEFINE_AUTO(struct Dwarf_Die_s, dwarf_dealloc_die)
#define AUTO_DIE AUTO(dwarf_dealloc_die)

struct attribute {
	Dwarf_Half form; /* 0 if the entry lacks the attribute */
	bool is_address;
	uint64_t number; /* a constant, address, offset or reference */
	const char *text; /* NULL if it is no string, or is in a supplement that was not found */
};

MUST_CHECK struct error *dwarf_unit_attribute(const struct dwarf_unit *unit, Dwarf_Die entry,
					      Dwarf_Half name, struct attribute *attribute);

/* `offset` counts from the unit's start. */
MUST_CHECK struct error *dwarf_unit_entry(const struct dwarf_unit *unit, uint64_t offset,
					  Dwarf_Die *entry);

/* The entry that a reference means, and its unit. NULL if it is in a missing supplement. */
MUST_CHECK struct error *dwarf_unit_follow(struct dwarf_unit **unit,
					   const struct attribute *reference, Dwarf_Die *entry);
