/*
 * Unwind tables that a loaded module's program headers do not lead to. The agent's host finds them
 * in the module's file, and lays them out in the target for the engine.
 */
#pragma once

#include "common/unwind/module.h"

/* The first bytes of what is laid out. */
struct module_tables {
	size_t size; /* of it all: a multiple of 8 */
	/* These tell which module it is for, and that all that the tables point to is mapped. */
	uint64_t bias;
	uint64_t checksum; /* of its program headers */
	struct unwind_tables tables;
};

static inline uint64_t segments_checksum(const void *segments, size_t size)
{
	uint64_t sum = 0;
	for (const uint8_t *byte = segments; size--; byte++)
		sum = (sum + *byte + 1) * 0x9e3779b97f4a7c15;
	return sum;
}

/*
 * `found` has the module's own addresses. Its indexes are not used, and its `frames` must be empty
 * if the module has .eh_frame_hdr. The size is 0 if the engine needs none of it.
 */
size_t module_tables_size(const struct unwind_tables *found);

/* Fills zeroed memory of that size, which the target will have at `place`. */
void module_tables_lay_out(struct module_tables *laid, uint64_t place,
			   const struct unwind_tables *found, uint64_t bias, uint64_t checksum);
