/* The agent's ELF file, which the recorder carries within itself. */
#pragma once

#include "common/error.h"
#include "recorder/agent/injection/layout.h"

/* Where the parts of an agent lie that is loaded at `base`. All pointers are the target's. */
struct agent_place {
	uint64_t base;
	uint64_t code_size;
	struct address_range variables;
	uint64_t registry;
	uint64_t size; /* of all three */
	struct agent_layout layout;
};

struct agent_place agent_place_at(uint64_t base);

/* What a registry's `build` is for this agent. */
uint64_t agent_file_build(void);

/* Writes the file. Returns false with errno set if that fails. */
bool agent_file_write(int descriptor);

/* Gives the variables, which must be zeroed, their first values. */
MUST_CHECK struct error *agent_file_initialize(const struct agent_place *place, int memory);
