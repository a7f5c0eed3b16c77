/* Warns, once and early, when uprobes take a noticeable share of the targets' time. */
#pragma once

#include "bpf/heap_wire.h"
#include "recorder/targets/processes.h"

/* The readings at the start of the span that is being judged. Start with a zeroed one. */
struct slowdown {
	uint64_t time;
	struct heap_costs costs;
	uint64_t target_time;
	bool warned;
};

/* `costs` is a per-CPU array whose only entry is a struct heap_costs. */
MUST_CHECK struct error *slowdown_update(struct slowdown *slowdown, int costs,
					 const struct processes *processes, bool sampled);
