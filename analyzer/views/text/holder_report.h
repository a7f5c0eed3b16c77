/* The report of `reel holders`. */
#pragma once

#include "analyzer/emit/output.h"
#include "analyzer/models/holders.h"

struct holder_report {
	const struct holders *holders;
	const struct symbols *symbols;
	const struct output *output;
	uint64_t top; /* the length of each list; 0 leaves that to the list */
	VECTOR(bool) is_shown; /* by holder */
};

/* In holder_text.c: */

/* Shows the `count` holders that matter most, with their ancestors and the lost root. */
MUST_CHECK struct error *holder_report_prune(struct holder_report *report, size_t count,
					     bool hides_small);
MUST_CHECK struct error *holder_report_write_text(struct holder_report *report);
void holder_report_put_headline(const struct holder_report *report, struct buffer *text);

/* Whether the roots are of several programs. */
bool holder_report_names_programs(const struct holder_report *report);

/* Stale pointers come from everywhere, so a sharer must point to a tenth of the blocks. */
static inline bool sharer_matters(const struct sharer *sharer, const struct holder *held)
{
	return sharer->pointers >= held->own.blocks / 10;
}

static inline void holder_report_deinit(struct holder_report *report)
{
	vector_deinit(&report->is_shown);
}

/* In holder_json.c: */

MUST_CHECK struct error *holder_report_write_json(struct holder_report *report);
