/* How much of what happened a report can know, once the trace has been played. */
#pragma once

#include "analyzer/playback/playback.h"

struct coverage {
	const struct playback *playback;
	uint64_t lost; /* events */
	uint64_t gaps;
	uint64_t notes; /* the recorder's warnings */
	bool uncertain; /* something that bears on the report went unseen */
	/* Only if several recordings are merged: */
	uint64_t recordings;
	uint64_t hosts;
	uint64_t shortest;
	uint64_t longest;
};

/*
 * Adds the warnings for a report on these sources. A `cumulative` report, such as one of live
 * bytes, also depends on what happened before --from.
 */
MUST_CHECK struct error *coverage_assess(const struct playback *playback, unsigned sources,
					 bool cumulative, struct coverage *coverage,
					 struct warnings *warnings);

typedef VECTOR(const struct incident *) gap_list;

/* Lists the gaps that bear on such a report, in the order of their starts. */
MUST_CHECK struct error *coverage_list_gaps(const struct playback *playback, unsigned sources,
					    bool cumulative, gap_list *gaps);

/* For how long, since `from`, at least one of them was open. */
uint64_t gap_list_duration(const gap_list *gaps, uint64_t from);

#define REMARK_ON_ATTACH "the recording began by attaching, so earlier blocks "

/* Takes back the warnings that start like this, for a report that knows better, and counts them. */
uint64_t coverage_drop_warnings(struct warnings *warnings, const char *start);

/* Whether the trace is known to lack events of this source, so that their absence means nothing. */
bool coverage_lacks_events(const struct playback *playback, enum source source);

/* How much of the window lies where the trace is damaged, or a file of it is missing; or all. */
uint64_t coverage_missing_time(const struct playback *playback);
bool coverage_lacks_window(const struct playback *playback);

/* Whether the recorder attached to processes and left out their children. */
bool coverage_lacks_children(const struct playback *playback);
