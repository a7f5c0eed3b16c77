/*
 * Names for the few functions of a stripped glibc that keep blocks for good.
 *
 * localtime, gettext and setenv each end by jumping to a function that has no symbol, so their
 * stacks would have no named frame by which a report could tell those blocks from a leaked fopen.
 */
#pragma once

#include "recorder/targets/binary.h"

/* Sets *name to a name in brackets for the function that starts at this address, or to NULL. */
MUST_CHECK struct error *hidden_function_name(struct binary *binary, uint64_t start,
					      const char **name);
