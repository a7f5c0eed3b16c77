/* The ELF files below some folders, by build id, so that their names and places do not matter. */
#pragma once

#include "common/buffer.h"
#include "common/cursor.h"

/* Leaves out each folder's .build-id subfolder, where files are found by their names. */
MUST_CHECK struct error *folder_index_build(const char *const *folders, size_t count,
					    struct buffer *index);

/* Appends the path, with its NUL, of each NAME.ko and NAME.ko.debug below a folder. */
void folder_find_kernel_module(const char *folder, const char *name, struct buffer *paths);

/* Steps to the next file with this build id and returns its path, or NULL. */
const char *folder_index_next(struct cursor *index, const char *build_id);
