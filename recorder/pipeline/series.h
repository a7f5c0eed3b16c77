/*
 * The numbered files that stand beside a trace's path: trace.0001.reel, trace.0002.reel... Where a
 * function takes a number, 0 stands for the path itself.
 */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "format/numbered_files.h"
#include "format/stored_trace.h"
#include "recorder/pipeline/file.h"
#include "recorder/system/path_text.h"

struct series {
	const char *path;
	int folder;
	char name[NAME_MAX + 1]; /* within the folder */
};

/* The path must be one for a regular file. After a failure, deinit is still to be called. */
MUST_CHECK struct error *series_init(struct series *series, const char *path);
void series_deinit(struct series *series);

/* A file's name within the folder, and its path for use in messages. */
struct path_text series_name(const struct series *series, uint64_t number);
struct path_text series_path(const struct series *series, uint64_t number);

/* A shell's pattern that matches the paths of all numbered files. */
struct path_text series_pattern(const struct series *series);

MUST_CHECK struct error *series_create_file(const struct series *series, uint64_t number,
					    struct output_file *file);

/* The series' files start with this until they get their names. */
struct path_text series_temporary_prefix(const struct series *series);

/* Lists what has the name of a numbered file, followed by `suffix`. */
MUST_CHECK struct error *series_list(const struct series *series, const char *suffix,
				     numbered_files *files);

/* The highest number that a file in the folder has, or 0. */
MUST_CHECK struct error *series_last_number(const struct series *series, uint64_t *number);

/* Renames the files of an earlier recording to NAME.old, since the two cannot be read together. */
MUST_CHECK struct error *series_retire(const struct series *series);

/* Finds out whether series_retire will work, and the first file can then have its name. */
MUST_CHECK struct error *series_check_retirement(const struct series *series);
