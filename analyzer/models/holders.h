/*
 * Who keeps the live memory: the tree of the latest scans, what in it grew, and their blocks by
 * kind.
 */
#pragma once

#include "analyzer/models/analysis.h"
#include "analyzer/models/holder_changes.h"
#include "analyzer/models/scan_coverage.h"
#include "analyzer/playback/coverage.h"

/* The blocks of one C++ type, or of the sizes over half of a power of two. */
struct breakdown_row {
	uint64_t key; /* the type's name as a string of the catalog, or that power */
	/* Not part of the row's identity: */
	struct block_sum by_class[CLASS_COUNT];
};

typedef VECTOR(struct breakdown_row) breakdown_rows;

/* A zeroed one can be released. */
struct holders {
	const struct playback *playback;
	struct holder_tree tree;
	breakdown_rows types; /* those with the most bytes first, like the next */
	breakdown_rows sizes;

	/* These are empty unless some process has several scans in the window. */
	holder_changes changes; /* since each process's first scan */
	id_list grown; /* for each root that grew, the deepest holder with most of that */
	uint64_t first_moment;

	uint64_t latest_moment;
	struct scan_coverage scans;
	struct coverage coverage;
	struct warnings warnings;
};

/* Plays the trace, and fails if it has no scan. */
MUST_CHECK struct error *holders_read(struct holders *holders, struct analysis *analysis);

/* The same for a trace that has been played for its leaks. */
MUST_CHECK struct error *holders_build(struct holders *holders, struct analysis *analysis);
void holders_deinit(struct holders *holders);

/* Since the first scans, or CHANGE_UNKNOWN. */
static inline int64_t holders_change(const struct holders *holders, uint32_t id)
{
	return holders->changes.count ? holders->changes.items[id] : CHANGE_UNKNOWN;
}
