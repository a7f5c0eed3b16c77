/*
 * A file that is written under a temporary name and then renamed, so that a failure leaves an
 * earlier file of that name as it was.
 */
#pragma once

#include <stdbool.h>

#include "common/error.h"

struct output_file {
	int descriptor;
	int folder; /* -1 for a stream, which has no name */
	char *name; /* within the folder */
	char *temporary_name; /* NULL once the file is renamed */
};

#define OUTPUT_FILE_NONE ((struct output_file){ .descriptor = -1, .folder = -1 })

/*
 * Creates the file with mode 0600. Returns 0, or an errno value and leaves OUTPUT_FILE_NONE.
 * The temporary name starts with `prefix`, and is a hidden one if that is empty.
 */
MUST_CHECK int output_file_init_temporary(struct output_file *file, int folder, const char *name,
					  const char *prefix);

/* Whether the name is a temporary one with that prefix. */
bool output_file_is_temporary(const char *name, const char *prefix);

/* Whatever has the name is replaced, never followed. Returns 0 or an errno value. */
MUST_CHECK int output_file_rename(struct output_file *file);

/* Removes the file unless it was renamed. */
void output_file_deinit(struct output_file *file);
