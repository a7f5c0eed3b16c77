/*
 * The HTML report. What is written out here reads without scripts. The scripts in web/ add the
 * flame graphs, and make the figures follow a range, from the data that report_columns.c packs.
 */
#pragma once

#include "analyzer/models/counter_summary.h"
#include "analyzer/models/holders.h"
#include "analyzer/models/inventory.h"
#include "analyzer/models/ledgers.h"
#include "analyzer/models/memory.h"
#include "analyzer/models/timeline.h"
#include "analyzer/views/text/caveats.h"

/* All that one pass over a trace found. */
struct report {
	uint64_t rows; /* how many each list shows; 0 leaves that to the list */
	const char *trace; /* as the page's commands name it */
	enum cost lead; /* of the summary; a trace of counters alone has no profile of it */

	const struct playback *playback;
	/* NULL for what was not recorded, and for the costs that are mere sums of the ledger. */
	struct profile *profiles[COST_COUNT];
	struct ledgers *ledgers;
	struct buffer memory_headline; /* or empty */
	struct memory_summary memory;
	struct memory_explanation explanation;
	struct holders holders; /* zeroed without a scan */
	struct timeline *timeline;
	struct counter_model *counter_model; /* likewise */
	struct counter_summary counters;
	struct inventory inventory;
	struct coverage coverage; /* of all sources, like the next */
	struct warnings warnings;
};

static inline bool cost_is_sum_of_ledger(enum cost cost)
{
	return cost_rows[cost].is_memory && !cost_is_of_leaks(cost);
}

static inline bool report_has_cost(const struct report *report, enum cost cost)
{
	return report->profiles[cost_is_sum_of_ledger(cost) ? COST_LEAKED : cost] &&
	       !playback_is_census(report->playback);
}

MUST_CHECK struct error *report_write(const struct report *report, FILE *file);

/* The parts of the page. The first ends within its open <nav>. */
MUST_CHECK struct error *report_write_top(const char *name, const struct coverage *coverage,
					  const char *host, const char *script, FILE *file);
void report_write_warnings(const struct warnings *warnings, FILE *file);
MUST_CHECK struct error *report_write_heading(const struct profile *profile, FILE *file);
MUST_CHECK struct error *report_write_verdict(const struct profile *leaks, FILE *file);
void report_write_share(uint64_t part, uint64_t whole, FILE *file);
/* A summary has one chart for each kind of cost. */
void report_write_charts(const struct report *report, bool is_summary, FILE *file);
MUST_CHECK struct error *report_write_findings(const struct profile *leaks, size_t count,
					       FILE *file);
MUST_CHECK struct error *report_write_leak_list(const struct profile *leaks, uint64_t rows,
						FILE *file);
MUST_CHECK struct error *report_write_functions(const struct profile *profile, size_t count,
						FILE *file);
void report_write_counter_figures(const struct counter_summary *summary, FILE *file);

/* The contents of its sections, and its data. */
typedef struct error *section_writer(const struct report *report, FILE *file);
section_writer report_write_summary;
section_writer report_write_timeline;
section_writer report_write_leaks;
section_writer report_write_holders;
section_writer report_write_memory;
section_writer report_write_flames;
section_writer report_write_counters;
section_writer report_write_recording;
section_writer report_write_facts;
section_writer report_write_data;
