/* Writes a scan into the trace. Only verdicts, counts and the names of code get there. */
#pragma once

#include "recorder/sources/scan/analysis.h"
#include "recorder/targets/processes.h"

struct scan_heading {
	enum scan_occasion occasion;
	uint64_t moment; /* the events up to this have gone out */
	uint64_t pause;
	unsigned flags; /* enum scan_flag */
};

MUST_CHECK struct error *records_write_scan(struct processes *processes, struct process *process,
					    struct scan_heading heading,
					    const struct subject *subject,
					    const struct scan_analysis *analysis);

MUST_CHECK struct error *records_write_refusal(struct pipeline *pipeline,
					       const struct process *process,
					       enum scan_occasion occasion, const char *reason);
