/*
 * Which files of a series --on-file has yet to succeed on. Each has a hidden, empty file beside it,
 * .NAME.pending, so that a later recorder knows of it too.
 */
#pragma once

#include "recorder/pipeline/series.h"

/* A recording goes on without a mark that cannot be made, since only a later recorder needs it. */
void mark_set(const struct series *series, uint64_t number);

/* Returns whether there was one. */
bool mark_clear(const struct series *series, uint64_t number);

/* Lists the numbers that have one. */
MUST_CHECK struct error *marks_list(const struct series *series, numbered_files *marks);
