/*
 * Opens a path that a target chose. Nothing is opened before it is known to be a plain file, so a
 * FIFO or device does no harm.
 */
#pragma once

#include <sys/stat.h>

/* Returns a descriptor for reading, or -1. `flags` can add O_NOFOLLOW. */
int open_plain_file(const char *path, int flags, struct stat *file);
