/*
 * What the kernel offers to BPF programs, read from its BTF. Distributions carry features back, so
 * a version would not tell.
 *
 * Trying a program is no way to find out: before Linux 6.1 the verifier answers some with a WARN,
 * which taints the kernel, or panics it under panic_on_warn.
 */
#pragma once

#include <stdbool.h>

#include "common/error.h"

struct kernel_abilities {
	bool has_types;
	bool has_ring;
	bool has_cookies;
	bool guards_recursion; /* a program on a kernel function cannot set itself off again */
	bool charges_locked_memory; /* maps count against RLIMIT_MEMLOCK */
	bool takes_legacy_build; /* see bpf/builds.h; REEL_LEGACY_BPF in the environment sets it */
};

/* They are read at the first call. */
const struct kernel_abilities *kernel_abilities(void);

/* Whether the recorder has the capabilities for programs that trace. */
bool may_load_programs(void);

/* Fails if the kernel can run none of the programs. */
MUST_CHECK struct error *kernel_check_bpf(void);

/* Fails if counting the wrong kernel function or BPF program could crash the machine. */
MUST_CHECK struct error *kernel_check_recursion_guard(void);
