/* Writes the machine code in front of a patch's moved instructions (injection/patch.h). */
#pragma once

#include "recorder/agent/injection/layout.h"

/*
 * For a patch that is to lie at `address`, and has its hook, function and `shortcut`. It sets
 * `gate`, `stub` and `draws`, and returns the address that the function's jump must lead to.
 */
uint64_t gate_make(struct injected_patch *patch, uint64_t address,
		   const struct agent_layout *layout);
