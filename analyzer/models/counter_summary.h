/* The counter model's figures, ready to show. */
#pragma once

#include "analyzer/models/counters.h"
#include "analyzer/playback/coverage.h"
#include "common/units.h"

struct counter_figures {
	const char *name;
	bool is_time; /* nanoseconds */
	uint64_t total; /* scaled */
	double running_share;
	double per_second; /* only for the whole target; NAN if it was read at one time alone */
	/* Only for a function, over the calls in which the counter ran: */
	uint64_t calls;
	double mean;
	uint64_t p50;
	uint64_t p99;
	uint64_t max;
};

struct counter_ratio {
	char key[128]; /* "instructions_per_cycle" */
	char title[128]; /* "instructions per cycle" */
	double value;
};

/* A function, or the whole target. A counter that was absent or never ran has no figures. */
struct counter_subject {
	const struct counted_function *function;
	VECTOR(struct counter_figures) counters;
	VECTOR(struct counter_ratio) ratios;
};

struct counter_summary {
	const struct counter_model *model;
	VECTOR(struct counter_subject) functions;
	uint64_t calls; /* of all functions */
	struct counter_subject target;
	id_list unavailable;
	bool scaled; /* some figures are estimates */
	struct coverage coverage;
	struct warnings warnings;
};

/* Call it after the pass. The model must outlive the summary. */
MUST_CHECK struct error *counter_summary_init(struct counter_summary *summary,
					      const struct counter_model *model);
void counter_summary_deinit(struct counter_summary *summary);
