/* Turns what the agent and the BPF programs say of a Python instruction into a frame. */
#pragma once

#include "common/python/frames.h"
#include "recorder/targets/processes.h"

/* Takes the first `size` bytes of a struct python_place, and ignores one that makes no sense. */
MUST_CHECK struct error *python_place_take(struct catalog *catalog, struct process *process,
					   const void *bytes, size_t size);

/* The frame for a word whose place was lost, or could not be read. */
MUST_CHECK struct error *python_place_unknown(struct catalog *catalog, uint32_t *frame);
