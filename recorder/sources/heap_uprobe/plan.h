/*
 * Where to probe one binary to see the allocator in it.
 *
 * Every definition of an allocator function gets probes, in every module. One that another has
 * displaced is never hit, and one that a wrapper calls is recognised as nested, so the allocator
 * that is really in use needs no guessing.
 */
#pragma once

#include "recorder/uprobes/attach.h"

/* In the order of attaching: no entry is seen before its exits, no allocation before its free. */
enum probe_group { GROUP_EXITS, GROUP_RETURNS, GROUP_ENTRIES, GROUP_COUNT };

struct heap_plan {
	/* The probes' cookies get their generation when they are attached. */
	VECTOR(struct probe) groups[GROUP_COUNT];
	bool has_allocator; /* false if the only probes are for HEAP_LOADER and HEAP_CATCH */
	VECTOR(const char *) unseen; /* the functions that could not be probed */
	bool needs_return_probes; /* they would have seen those functions */
};

MUST_CHECK struct error *heap_plan_create(struct binary *binary, bool return_probes_are_safe,
					  struct heap_plan **plan);
void heap_plan_destroy(struct heap_plan *plan);
DEFINE_AUTO(struct heap_plan, heap_plan_destroy)
