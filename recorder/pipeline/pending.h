/*
 * Which files of a series --on-file has yet to succeed on. Each has a hidden, empty file beside it,
 * .NAME.pending, so that a later recorder knows of it too.
 */
#pragma once

#include "recorder/pipeline/series.h"

/* A recording goes on if the file cannot be made, since only a later recorder needs it. */
void pending_set(const struct series *series, uint64_t number);

/* Returns whether it was pending. */
bool pending_clear(const struct series *series, uint64_t number);

MUST_CHECK struct error *pending_list(const struct series *series, numbered_files *files);
