/* Loads the programs on the kernel's allocators, in the form that this kernel takes. */
#pragma once

#include "bpf/kmem_wire.h"
#include "recorder/sources/source.h"
#include "recorder/stacks/kernel_stacks.h"
#include "skeletons/kmem.h"

enum { KMEM_PROGRAM_COUNT = sizeof(((struct kmem_bpf *)0)->progs) / sizeof(void *) };

struct kmem_programs {
	uint64_t misses[KMEM_PROGRAM_COUNT]; /* so far */
	struct kmem_bpf *skeleton;
	struct kernel_stacks stacks;
	bool sees_bulk_frees; /* and those by kfree_rcu; neither has a tracepoint */
};

/* They are attached, and keep nothing yet. After a failure, deinit is still to be called. */
MUST_CHECK struct error *kmem_programs_init(struct kmem_programs *programs,
					    const struct source_context *context);
void kmem_programs_deinit(struct kmem_programs *programs);

/* At most how many events the kernel has shown to none of them since the last call. */
uint64_t kmem_programs_take_misses(struct kmem_programs *programs);
