/*
 * The file that a trace goes to.
 *
 * It is made under a temporary name and takes its place only when the recording is known to work,
 * so a failed start leaves an earlier trace and its FILE.old as they were.
 */
#pragma once

#include <stdbool.h>

#include "common/error.h"

struct output_file {
	int descriptor;
	int folder; /* held open, so that the path cannot be redirected; -1 for a stream */
	char *name; /* within the folder */
	char *temporary_name; /* NULL once it has its own */
};

/* "-" is stdout. A pipe or device is written to directly. Anything else gets mode 0600. */
MUST_CHECK struct error *output_file_init(struct output_file *file, const char *path);

/* Finds the folder of a path for a regular file, and the name in it, which the caller frees. */
MUST_CHECK struct error *output_folder_open(const char *path, int *folder, char **name);

/* Whatever has that name is replaced, never followed. After a failure, deinit is still due. */
MUST_CHECK struct error *output_file_init_in(struct output_file *file, int folder,
					     const char *name);

/* Removes the file unless it was committed. */
void output_file_deinit(struct output_file *file);

/* Gives the file its name. One that had the name before becomes NAME.old. */
MUST_CHECK struct error *output_file_commit(struct output_file *file);

/* Finds out, and changes nothing, whether a file can later be committed under this name. */
MUST_CHECK struct error *check_replaceable(int folder, const char *name);

/* Renames whatever has this name to NAME.old. */
MUST_CHECK struct error *keep_as_old(int folder, const char *name);

void give_to_sudo_caller(int descriptor);
