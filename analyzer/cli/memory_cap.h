/*
 * A cap on all the memory that a command takes.
 *
 * A few bytes of a trace can stand for millions of live blocks, sites, open calls or inlined
 * frames. The kernel counts what the process has allocated, so no model needs a limit of its own.
 */
#pragma once

#include "analyzer/commands/options.h"

/* From here on, an allocation beyond the cap fails. Returns the cap. */
uint64_t memory_cap_set(const struct options *options);

/* Replaces an error for lack of memory with one that names the cap. Others pass as they are. */
MUST_CHECK struct error *memory_cap_explain(struct error *error, uint64_t cap);
