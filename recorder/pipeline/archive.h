/*
 * What becomes of an unattended recorder's finished files. A thread of its own syncs each, runs
 * --on-file on it and applies --retain, so the recording waits for none of that. Trouble there only
 * gets a warning. Files are named by their numbers in the series.
 *
 * The functions that take an archive do nothing if that is NULL.
 */
#pragma once

#include <sys/resource.h>

#include "common/error.h"
#include "recorder/pipeline/config.h"
#include "recorder/pipeline/series.h"

struct archive;

/*
 * Claims the series, and takes over what earlier recorders have left. `open_files` is the limit for
 * --on-file's command. After a failure, destroy is still due.
 */
MUST_CHECK struct error *archive_create(const struct output_config *config, rlim_t open_files,
					struct archive **archive);

/* For a recorder without an archive: fails if one that has one is writing the series. */
MUST_CHECK struct error *archive_check_absence(const struct series *series);

/* Starts the thread. Nothing is handed on or deleted before. */
MUST_CHECK struct error *archive_begin(struct archive *archive);

/* The file is about to get its name. Should this recorder die, the next one hands it on. */
void archive_expect(struct archive *archive, uint64_t number);

/* The file is finished. */
MUST_CHECK struct error *archive_add(struct archive *archive, uint64_t number);

/*
 * Waits until all that was added is dealt with, or for the longest time. After a second, a signal
 * to stop ends the wait.
 */
void archive_wait(struct archive *archive, uint64_t longest);

/* Ends a command that still runs, and says how many files are not handed on. */
void archive_destroy(struct archive *archive);
