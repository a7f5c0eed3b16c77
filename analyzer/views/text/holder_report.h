/* The report of `reel holders`. */
#pragma once

#include "analyzer/emit/output.h"
#include "analyzer/models/holders.h"

struct holder_report {
	const struct holders *holders;
	const struct symbols *symbols;
	const struct output *output;
	uint64_t top; /* the length of each list; 0 leaves that to the list */
	bool omits_warnings; /* from the text, since the caller shows them */
	VECTOR(bool) is_shown; /* by holder */
};

/* In holder_text.c: */

/* Shows the `count` holders that matter most, with their ancestors and the lost root. */
MUST_CHECK struct error *holder_report_prune(struct holder_report *report, size_t count,
					     bool hides_small);
MUST_CHECK struct error *holder_report_write_text(struct holder_report *report);

static inline void holder_report_deinit(struct holder_report *report)
{
	vector_deinit(&report->is_shown);
}

/* In holder_json.c: */

MUST_CHECK struct error *holder_report_write_json(struct holder_report *report);
