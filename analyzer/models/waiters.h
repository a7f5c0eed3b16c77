/*
 * Who waited, and in what. All blocked stacks end in the same few functions of the kernel and of a
 * runtime, which would say nothing.
 */
#pragma once

#include "analyzer/models/own_frames.h"

/* The frame of a blocked stack that its time is charged to: the program's innermost, if any. */
uint32_t find_waiter(const struct own_frames *own, uint32_t call);

/* What a programmer would call the wait below that frame, or NULL. */
const char *name_wait(const struct symbols *symbols, uint32_t call, uint32_t waiter);
