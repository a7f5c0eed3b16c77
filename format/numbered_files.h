/*
 * The names of a recording's files. Beside FILE, which is app.reel here, lie the numbered files
 * app.0001.reel..., and a flight recorder's folder with app.reel.parts/000001.reel...
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/vector.h"

#define TRACE_EXTENSION ".reel"
#define PARTS_SUFFIX ".parts" /* followed by -2, -3... if that folder was taken */

/* The length of a path without TRACE_EXTENSION. */
int trace_stem_length(const char *path);

/* Whether the path ends as that of a flight recorder's folder does. */
bool is_named_as_parts(const char *path);

struct numbered_file {
	uint64_t number;
	char *path;
};

typedef VECTOR(struct numbered_file) numbered_files;

/*
 * Lists the paths that consist of `start`, digits and `ending`, by rising number. They count from
 * `folder`, which may be AT_FDCWD. A folder that is missing holds none.
 */
MUST_CHECK struct error *numbered_files_list(int folder, const char *start, const char *ending,
					     numbered_files *files);
void numbered_files_deinit(numbered_files *files);

/* The same for the folders that flight recorders have made for a trace's path. */
MUST_CHECK struct error *numbered_files_list_part_folders(int folder, const char *path,
							  numbered_files *folders);

/* The same for the parts in a flight recorder's folder. */
MUST_CHECK struct error *numbered_files_list_parts(const char *path, numbered_files *parts);

/*
 * A recorder claims a folder for as long as it holds it open, so a claim ends with a recorder that
 * is killed. Claims with different keys are independent, and that of a folder of parts is 0.
 */
void folder_claim(int folder, uint32_t key);
bool folder_is_claimed(int folder, uint32_t key); /* through another descriptor */
