/*
 * Tells which compilation a running JVM has at an address of its code cache.
 *
 * Small methods compile to nearly the same bytes, so only this shows that one has replaced another.
 * The layouts come from the tables that libjvm.so exports for debuggers (vmStructs.cpp).
 */
#pragma once

#include "recorder/stacks/code_witness.h"
#include "recorder/targets/address_space.h"

enum { HOTSPOT_MOST_HEAPS = 8 };

struct hotspot_code {
	size_t heap_count; /* 0 if the code cache could not be found */
	struct code_heap {
		uint64_t start;
		uint64_t size;
		uint64_t segment_map;
		unsigned segment_bits;
	} heaps[HOTSPOT_MOST_HEAPS];
	uint64_t id_offset; /* from a block's start */
};

/* `libjvm` is a region of that library in the process of thread `tid`. */
MUST_CHECK struct error *hotspot_code_init(struct hotspot_code *code, uint32_t tid,
					   const struct region *libjvm);

/* Gives the place of the compilation's id, unless the address is in no block of the code cache. */
bool hotspot_code_witness(const struct hotspot_code *code, uint32_t tid, uint64_t address,
			  struct code_witness *witness);
