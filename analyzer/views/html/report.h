/*
 * The HTML report. All but its flame graphs is written out here, so that it reads without scripts;
 * web/report.js adds the rest.
 */
#pragma once

#include "analyzer/models/census.h"
#include "analyzer/models/counter_summary.h"
#include "analyzer/models/holders.h"
#include "analyzer/models/profile.h"
#include "analyzer/models/timeline.h"
#include "analyzer/views/text/caveats.h"

/* All that one pass over a trace found. */
struct report {
	uint64_t rows; /* how many each list shows; 0 leaves that to the list */
	enum cost lead; /* of the summary; a trace of counters alone has no profile of it */

	const struct playback *playback;
	struct profile *profiles[COST_COUNT]; /* NULL for what was not recorded */
	struct buffer memory_sentence; /* or empty */
	struct holders holders; /* zeroed without a scan */
	struct timeline *timeline;
	struct counter_model *counter_model; /* likewise */
	struct counter_summary counters;
	struct census census;
	struct coverage coverage; /* of all sources, like the next */
	struct warnings warnings;
};

MUST_CHECK struct error *report_write(const struct report *report, FILE *file);

/* The parts of the page. */
void report_write_warnings(const struct warnings *warnings, FILE *file);
MUST_CHECK struct error *report_write_heading(const struct profile *profile, FILE *file);
MUST_CHECK struct error *report_write_verdict(const struct profile *leaks, FILE *file);
void report_write_share(uint64_t part, uint64_t whole, FILE *file);
void report_write_charts(const struct timeline *timeline, size_t limit, FILE *file);
MUST_CHECK struct error *report_write_findings(const struct profile *leaks, size_t count,
					       FILE *file);

/* The contents of its sections. */
typedef struct error *section_writer(const struct report *report, FILE *file);
section_writer report_write_timeline;
section_writer report_write_leaks;
section_writer report_write_holders;
section_writer report_write_flames;
section_writer report_write_counters;
section_writer report_write_recording;
