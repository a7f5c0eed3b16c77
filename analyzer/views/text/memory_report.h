/* The report of `reel memory`. */
#pragma once

#include "analyzer/emit/output.h"
#include "analyzer/models/memory.h"
#include "analyzer/models/own_frames.h"

struct memory_report {
	uint64_t top; /* the length of each list; 0 leaves that to the list */
	const struct symbols *symbols;
	const struct output *output;
	struct memory_summary summary;
	struct memory_explanation explanation;
	struct coverage coverage;
	struct buffer headline;
	struct own_frames own;
};

static inline void memory_report_deinit(struct memory_report *report)
{
	memory_explanation_deinit(&report->explanation);
	buffer_deinit(&report->headline);
	own_frames_deinit(&report->own);
}

MUST_CHECK struct error *memory_report_write_text(const struct memory_report *report);
void memory_report_write_json(const struct memory_report *report);
