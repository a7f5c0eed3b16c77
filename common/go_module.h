/*
 * Finds the `moduledata` of Go's runtime in a file, which leads to its table of functions.
 * Stripping leaves no symbol for either. Nothing here allocates, since the agent uses it too.
 */
#pragma once

#include "common/cursor.h"

/* The table's first word says which release introduced its format. */
#define GO_TABLE_OF_1_16 0xfffffffa
#define GO_TABLE_OF_1_18 0xfffffff0
#define GO_TABLE_OF_1_20 0xfffffff1

/* The table's parts, in order. Its header has their offsets, and moduledata a slice of each. */
enum go_part { GO_NAMES, GO_UNITS, GO_FILES, GO_VALUES, GO_FUNCTIONS, GO_PART_COUNT };

/* Gives up to `size` bytes of the file. They must last as long as what is found. */
typedef struct cursor go_read_bytes(void *file, uint64_t address, uint64_t size);

/* The sections that may hold moduledata. */
#define GO_DATA_SECTIONS ".go.module", ".noptrdata"

struct go_search {
	struct cursor data; /* such a section, or a segment; it starts at a whole word */
	uint64_t data_address;
	struct cursor relocations; /* .rela.dyn: lld leaves a pointer's value only there */
	go_read_bytes *read;
	void *file;
};

struct go_module {
	uint32_t format;
	uint8_t instruction_size; /* the unit of distances in code */
	uint64_t function_count;
	uint64_t table;
	struct {
		uint64_t address;
		uint64_t size;
	} parts[GO_PART_COUNT];
	/* From Go 1.18 on, the table has offsets from these in place of pointers. */
	uint64_t text;
	uint64_t funcdata;
};

bool go_module_find(const struct go_search *search, struct go_module *module);

/* The value that a relative relocation gives the pointer at this address, or 0. */
uint64_t go_relocated(struct cursor relocations, uint64_t address);

/*
 * A table of values over a function's code. Each entry is a change of the value, and the length of
 * code that it holds for.
 */
struct go_values {
	struct cursor pairs;
	int32_t value;
	uint64_t end; /* of the code that has this value, in units from the function's entry */
};

static inline struct go_values go_values_at(struct cursor pairs)
{
	return (struct go_values){ pairs, .value = -1 };
}

/* False at the table's end. */
bool go_values_next(struct go_values *values);
