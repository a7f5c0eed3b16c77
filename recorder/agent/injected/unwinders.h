/*
 * Lets exceptions pass through the agent, as from an operator new that has failed.
 *
 * An unwinder asks the loader for the CFI of each frame, and the loader does not know the agent.
 * These two complete its answers. They use none of the agent's variables but the table of threads.
 */
#pragma once

#include "recorder/agent/injected/host.h"

/* For _dl_find_object, which glibc has from version 2.35. */
void unwinders_find_object(struct entry_state *state);

/* For dl_iterate_phdr. Only a thread that has frames in the agent is told of it. */
void unwinders_iterate_modules(struct entry_state *state);
