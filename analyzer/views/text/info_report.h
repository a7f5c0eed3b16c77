/* The report of `reel info`. */
#pragma once

#include "analyzer/emit/output.h"
#include "analyzer/models/inventory.h"
#include "analyzer/playback/coverage.h"
#include "analyzer/views/text/module_list.h"
#include "analyzer/views/text/scan_list.h"

struct info_report {
	const struct output *output;
	uint64_t top; /* the length of each list; 0 leaves that to the list */

	/* info_report_read sets the rest. */
	const struct playback *playback;
	const struct catalog *catalog;
	const struct trace_header *header;
	struct labels labels;
	struct inventory inventory;
	struct scans scans;
	struct scan_lines scan_lines;
	struct coverage coverage;
	struct warnings warnings;
	id_list images;
	gap_list gaps;
	module_list modules;
};

/* Plays the trace. */
MUST_CHECK struct error *info_report_read(struct info_report *report, struct playback *playback);
void info_report_deinit(struct info_report *report);

void info_report_write_text(const struct info_report *report);
void info_report_write_json(const struct info_report *report);
