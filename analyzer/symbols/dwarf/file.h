/*
 * The DWARF of one file, as compilation units (CUs) that are opened one by one.
 *
 * Given a whole file, libdwarf reads the header of every CU before the one asked for, and stops at
 * the first that is damaged. So each CU gets a libdwarf handle that holds nothing else, and this
 * module follows the references between CUs and into a dwz file.
 */
#pragma once

#include <assert.h>

#include "analyzer/symbols/dwarf/library.h"
#include "analyzer/symbols/locate/debug_file.h"

enum dwarf_section {
	/* libdwarf is shown these sections. */
	SECTION_INFO,
	SECTION_ABBREVIATIONS,
	SECTION_LINES,
	SECTION_STRINGS,
	SECTION_LINE_STRINGS,
	SECTION_STRING_OFFSETS,
	SECTION_ADDRESSES,
	/* Reel parses these itself, because a split CU takes its ranges from two files. */
	SECTION_RANGES,
	SECTION_RANGE_LISTS,
	SECTION_ARANGES,
	SECTION_COUNT,
	LIBDWARF_SECTION_COUNT = SECTION_RANGES,
};

static_assert(SECTION_ADDRESSES + 1 == LIBDWARF_SECTION_COUNT, "libdwarf's sections come first");
static_assert((int)LIBDWARF_SECTION_COUNT <= HANDLE_MAX_SECTIONS, "a handle holds them all");

struct dwarf_unit {
	struct dwarf_file *file;
	uint64_t offset; /* in SECTION_INFO */
	uint64_t size;
	/* The members from here on are valid while the CU is open. */
	struct dwarf_handle *handle;
	Dwarf_Die cu_die;
	Dwarf_Off abbreviations; /* offset in SECTION_ABBREVIATIONS */
	Dwarf_Half version;
	Dwarf_Half offset_size;
	uint64_t dwo_id; /* shared by a skeleton CU and its split CU */
	const struct dwarf_unit *skeleton; /* of a split CU; for any other, the CU itself */
	uint64_t base_address;
	uint64_t addresses_base; /* DW_AT_addr_base */
	uint64_t range_lists_base; /* DW_AT_rnglists_base */
	uint64_t split_ranges_base; /* DW_AT_GNU_ranges_base */
};

struct dwarf_file {
	struct cursor sections[SECTION_COUNT];
	/*
	 * libdwarf sees this in place of SECTION_LINES. It holds zeros until line_table_init copies
	 * a header into it.
	 */
	uint8_t *line_headers;
	bool split; /* it is a .dwo or .dwp file */
	struct dwarf_file *dwz; /* NULL if there is no dwz file, or it was not found */
	VECTOR(struct dwarf_unit) units; /* by offset */
	bool units_cut; /* a wrong length hides the CUs that follow `units` */
};

/* Loads the sections, which live as long as `source`. */
MUST_CHECK struct error *dwarf_file_init(struct dwarf_file *file, struct debug_file *source,
					 bool split);
void dwarf_file_deinit(struct dwarf_file *file);

/* Fills `units`. The sections of a .dwp file must be narrowed to one CU's parts first. */
MUST_CHECK struct error *dwarf_file_list_units(struct dwarf_file *file);

/* Returns the CU that holds this offset of .debug_info, or NULL. */
struct dwarf_unit *dwarf_file_unit_at(const struct dwarf_file *file, uint64_t offset);

/* Steps over a DWARF initial length and the bytes that it covers, and returns those bytes. */
struct cursor dwarf_read_contribution(struct cursor *section, size_t *offset_size);

/* Does nothing if the CU is open already. `skeleton` is NULL unless it is a split CU. */
MUST_CHECK struct error *dwarf_unit_open(struct dwarf_unit *unit,
					 const struct dwarf_unit *skeleton);
void dwarf_unit_close(struct dwarf_unit *unit);

/* Looks an index up in the CU's part of .debug_addr. */
MUST_CHECK struct error *dwarf_unit_address(const struct dwarf_unit *unit, uint64_t index,
					    uint64_t *address);

DEFINE_AUTO(struct Dwarf_Die_s, dwarf_dealloc_die)
#define AUTO_DIE AUTO(dwarf_dealloc_die)

struct attribute {
	Dwarf_Half form; /* 0 if the DIE lacks the attribute */
	bool is_address;
	uint64_t number; /* a constant, address, offset or reference */
	const char *text; /* NULL if it is no string, or is in a dwz file that was not found */
};

MUST_CHECK struct error *dwarf_unit_attribute(const struct dwarf_unit *unit, Dwarf_Die die,
					      Dwarf_Half name, struct attribute *attribute);

/* Reads the DIE at `offset`, which counts from the CU's start. */
MUST_CHECK struct error *dwarf_unit_die(const struct dwarf_unit *unit, uint64_t offset,
					Dwarf_Die *die);

/*
 * Reads the DIE that a reference points to, and sets *unit to that DIE's CU. *die is NULL if it
 * lies in a dwz file that was not found.
 */
MUST_CHECK struct error *dwarf_unit_follow(struct dwarf_unit **unit,
					   const struct attribute *reference, Dwarf_Die *die);
