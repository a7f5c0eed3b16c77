/*
 * Finds functions in a module's .eh_frame or .debug_frame. Nothing here allocates or trusts its
 * input, so it serves for files in the recorder and for loaded modules inside a target alike.
 */
#pragma once

#include "common/cursor.h"

/* A row of the search table: where a function starts, and where its FDE is. */
struct eh_frame_index_row {
	int32_t function;
	int32_t fde;
};

/* Addresses are the module's own, or the process's: whichever, they must agree. */
struct eh_frame {
	struct cursor index; /* rows in the order of their functions */
	uint64_t index_base; /* what the rows count from */
	struct cursor entries; /* .eh_frame; it may go on past the section's end */
	uint64_t entries_address;
	/* .debug_frame is not loaded. Its two addresses above are both what to add to its own. */
	bool is_debug_frame;
	/*
	 * Optional: gives the segment that holds an address, and where it starts. BOLT leaves the
	 * FDEs of the functions that it has not moved in the old .eh_frame, and indexes both.
	 */
	struct cursor (*find_segment)(void *module, uint64_t address, uint64_t *start);
	void *module;
};

/* An FDE, with what it takes from its CIE: a function's extent and call frame instructions. */
struct fde {
	uint64_t start;
	uint64_t size;
	uint64_t code_alignment;
	int64_t data_alignment;
	uint64_t return_register;
	bool signal_frame;
	struct cursor initial_instructions;
	struct cursor instructions;
};

/* Reads .eh_frame_hdr and sets the index and `entries_address`. False if it has no usable table. */
bool eh_frame_read_header(struct eh_frame *frames, struct cursor header, uint64_t header_address);

/* Finds the FDE that covers the address. */
bool eh_frame_find(const struct eh_frame *frames, uint64_t address, struct fde *fde);

/* The distance between the indexed functions that start before and after the address, or 0. */
uint64_t eh_frame_gap_at(const struct eh_frame *frames, uint64_t address);

/* Whether a function ends or starts between the two addresses. */
bool eh_frame_divides(const struct eh_frame *frames, uint64_t earlier, uint64_t later);

/* How many rows eh_frame_build_index needs for these entries. */
size_t eh_frame_count_rows(const struct eh_frame *frames);

/* Fills the rows in, and makes them the index. They count from `entries_address`. */
void eh_frame_build_index(struct eh_frame *frames, struct eh_frame_index_row *rows, size_t count);
