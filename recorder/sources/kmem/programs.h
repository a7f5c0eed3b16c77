/* Loads the programs on the kernel's allocators, in the form that this kernel takes. */
#pragma once

#include "bpf/kmem_wire.h"
#include "recorder/sources/source.h"
#include "recorder/stacks/kernel_stacks.h"
#include "skeletons/kmem.h"

enum { KMEM_PROGRAM_COUNT = sizeof(((struct kmem_bpf *)0)->progs) / sizeof(void *) };

struct kmem_programs {
	/* skipped runs of each program, as of the last check */
	uint64_t misses[KMEM_PROGRAM_COUNT];
	struct kmem_bpf *skeleton;
	struct kernel_stacks stacks;
	bool sees_bulk_frees; /* and those by kfree_rcu; neither has a tracepoint */
};

/* Attaches the programs, which record nothing yet. After a failure, deinit is still due. */
MUST_CHECK struct error *kmem_programs_init(struct kmem_programs *programs,
					    const struct source_context *context);
void kmem_programs_deinit(struct kmem_programs *programs);

/* An upper bound on the events since the last call for which every program was skipped. */
uint64_t kmem_programs_take_misses(struct kmem_programs *programs);
