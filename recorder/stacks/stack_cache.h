/* What has been worked out about one process image's addresses. */
#pragma once

#include "recorder/stacks/jit_frames.h"
#include "recorder/stacks/kernel_rules.h"
#include "recorder/stacks/patch_frames.h"
#include "recorder/stacks/python_stacks.h"
#include "recorder/targets/processes.h"

struct stack_cache {
	/* Both maps are valid only for events from `valid_from` on. */
	struct map frames; /* address to frame id */
	struct map stacks; /* hash of addresses to stack id */
	uint64_t valid_from;
	struct jit_frames *jit; /* or NULL */
	struct patch_frames patches;
	struct kernel_rules rules;
	struct python_process python;
};

/* Gives the process a cache if it has none, and drops what its latest mappings have outdated. */
MUST_CHECK struct error *stack_cache_get(struct process *process, struct stack_cache **cache);

/* Before a sweep: forgets the ids that can be worked out again, and marks the others. */
MUST_CHECK struct error *stack_cache_mark_rows(struct stack_cache *cache,
					       struct catalog_marks *marks);

void stack_cache_destroy(struct stack_cache *cache);
