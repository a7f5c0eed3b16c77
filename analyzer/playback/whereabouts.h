/* Where a recording lies whose recorder was given a path, and --keep or --rotate. */
#pragma once

#include "format/numbered_files.h"

struct whereabouts {
	char *parts; /* the flight recorder's folder that was written last; NULL if the path was */
	numbered_files files;
	size_t first_of_latest; /* the files before this one are of earlier recordings */
};

/* `found` starts zeroed. A folder that cannot be listed is taken to hold nothing. */
MUST_CHECK struct error *whereabouts_find(const char *path, struct whereabouts *found);
void whereabouts_deinit(struct whereabouts *found);

/* The error for a path that failed to open with this errno value, and what to give instead. */
ERROR_RESULT struct error *explain_absence(int number, const char *path);
