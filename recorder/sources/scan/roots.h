/*
 * The roots: all that a process has written outside its allocators' memory, and its registers. The
 * dead parts of stacks and the agent's memory are left out. Any other memory that is in doubt is a
 * root, which can hide a leak but never invents one.
 */
#pragma once

#include "recorder/sources/scan/pointers.h"

/* Gives the graph its roots and their edges, and counts the bytes that were read as mappings. */
MUST_CHECK struct error *roots_find(const struct subject *subject, struct pointers *pointers,
				    struct graph *graph, uint64_t *mapping_bytes);
