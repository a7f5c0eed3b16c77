/* Finds the file behind a process's mapping, of which the kernel gives only a path and an inode. */
#pragma once

#include <limits.h>

#include "recorder/system/procfs_maps.h"

/*
 * The path that the file has or last had. The kernel marks that of a deleted file, and a maps file
 * also escapes its newlines, though not a name that looks like either.
 */
void mapped_file_path(uint32_t tid, const struct code_region *region, char path[PATH_MAX]);

/*
 * Opens the very file that is mapped there, even a deleted one or one in another mount namespace.
 * `mapped_at` is a wall-clock time by which it was mapped. Returns -1 if the file is out of reach.
 */
int mapped_file_open(uint32_t tid, const struct code_region *region, uint64_t mapped_at);

/*
 * For a file that is out of reach because overlayfs has copied it up since it was mapped, as it
 * does for a chmod. Opens the copy, unless that was written to after the thread started.
 */
int mapped_file_open_copy(uint32_t tid, const struct code_region *region);
