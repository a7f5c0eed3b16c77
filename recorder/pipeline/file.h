/*
 * The file that a trace goes to.
 *
 * It is made under a temporary name and takes its place only when the recording is known to work,
 * so a failed start leaves an earlier trace and its FILE.old as they were.
 */
#pragma once

#include "common/output_file.h"

#define OLD_SUFFIX ".old"

/*
 * Opens the output. "-" is stdout, and a pipe or device is written to directly. Anything else is a
 * new file with mode 0600. After a failure, deinit is still due.
 */
MUST_CHECK struct error *output_file_init(struct output_file *file, const char *path);

/* Turns the failure to resolve or open the output into a message with the way out. */
ERROR_RESULT struct error *explain_output_path(struct error *cause);

/*
 * Whatever has that name is replaced, never followed. The temporary name starts with `prefix`.
 * After a failure, deinit is still due.
 */
MUST_CHECK struct error *output_file_init_in(struct output_file *file, int folder, const char *name,
					     const char *prefix);

/* Gives the file its name. One that had the name before becomes NAME.old. */
MUST_CHECK struct error *output_file_commit(struct output_file *file);

/* Finds out, without changing anything, whether a file can later be committed under this name. */
MUST_CHECK struct error *check_replaceable(int folder, const char *name);

/* Renames whatever has this name to NAME.old. */
MUST_CHECK struct error *keep_as_old(int folder, const char *name);
