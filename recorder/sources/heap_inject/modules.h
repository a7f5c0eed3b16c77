/* What one process has mapped now: its modules with their plans, and what Reel has left there. */
#pragma once

#include "recorder/sources/heap_inject/plan.h"
#include "recorder/targets/processes.h"

struct mapped_module {
	struct address_range code;
	uint64_t bias;
	struct binary *binary;
	const struct patch_plan *plan;
};

struct inventory {
	VECTOR(struct mapped_module) modules; /* by address */
	VECTOR(uint64_t) agents; /* their bases */
};

void inventory_deinit(struct inventory *inventory);

/* Plans by their binaries' serials. */
void plans_deinit(struct map *plans);

/*
 * Reads the process's mappings, and tells `processes` of those that are new. A module that is only
 * partly mapped, or not yet, is left out.
 */
MUST_CHECK struct error *inventory_take(struct inventory *inventory, struct processes *processes,
					struct process *process, int memory, struct map *plans);

/* The same for the agents alone. */
MUST_CHECK struct error *inventory_find_agents(struct inventory *inventory, uint32_t tid);

/* Tells the agent of the modules. `tables` is where registry.unwind_tables starts. */
MUST_CHECK struct error *inventory_publish(const struct inventory *inventory, int memory,
					   const struct agent_layout *layout, uint64_t tables);

/* The address of bytes that nothing uses and that can hold a stub for system calls of a thread at
 * `ip`, or 0. */
uint64_t inventory_find_padding(const struct inventory *inventory, int memory, uint64_t ip,
				size_t size);
