/*
 * The debuginfod servers of $DEBUGINFOD_URLS. Use them only in a worker: asking one changes the
 * environment, and loads libdebuginfod, which brings some thirty libraries with it.
 */
#pragma once

#include <stdint.h>

#include "common/buffer.h"

struct servers {
	uint64_t failed; /* bit N is set once server N has failed; it is not asked again */
	struct buffer warnings; /* one text, with its NUL, for each server that failed */
};

/* Returns the debug file's path in libdebuginfod's cache, for the caller to free, or NULL. */
char *servers_fetch(struct servers *servers, const char *build_id);
