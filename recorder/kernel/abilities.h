/*
 * What the kernel offers to BPF programs, read from its BTF.
 *
 * Trying a program is no way to find out: before Linux 6.1 the verifier answers some with a WARN,
 * which taints the kernel, or panics it under panic_on_warn.
 */
#pragma once

#include <bpf/libbpf.h>

#include "common/error.h"

enum kernel_ability {
	ABILITY_RING_BUFFER = 1 << 0,
	ABILITY_CURRENT_TASK_BTF = 1 << 1,
	ABILITY_ATTACH_COOKIE = 1 << 2,
	ABILITY_TASK_PT_REGS = 1 << 3,
	ABILITY_LOOP = 1 << 4,
	ABILITY_MAPS_GROW_IN_PROBES = 1 << 5,
	ABILITY_ATOMICS = 1 << 6,

	ABILITIES_FOR_HEAP_UPROBES = ABILITY_CURRENT_TASK_BTF | ABILITY_ATTACH_COOKIE |
				     ABILITY_TASK_PT_REGS | ABILITY_LOOP |
				     ABILITY_MAPS_GROW_IN_PROBES,
};

/* Sets *abilities to those that this kernel has. It fails if the kernel has no BTF. */
MUST_CHECK struct error *kernel_abilities_read(unsigned *abilities);

bool kernel_has_abilities(unsigned needs);

/* Fails unless all of `needs` are among the abilities, and names those that are not. */
MUST_CHECK struct error *kernel_abilities_require(unsigned abilities, unsigned needs);

/* What the verifier asks of an open object's maps, given the programs that are to be loaded. */
unsigned abilities_needed_by_maps(const struct bpf_object *object);
