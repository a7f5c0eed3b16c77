/*
 * The debuginfod servers of $DEBUGINFOD_URLS. Use them in a worker alone: this changes the
 * environment, and loads libdebuginfod, which brings some thirty libraries with it.
 */
#pragma once

#include <stdint.h>

#include "common/buffer.h"

struct servers {
	uint64_t failed; /* a bit for each, in their order: it is not asked again */
	struct buffer warnings; /* one for each that failed, each with its NUL */
};

/* The path of the debug file in libdebuginfod's cache, for the caller to free, or NULL. */
char *servers_fetch(struct servers *servers, const char *build_id);
