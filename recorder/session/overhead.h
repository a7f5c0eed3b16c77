/*
 * Sets what the heap's sources cost against the targets' CPU time. It warns once if that is much,
 * and tells when it is more than --max-overhead allows.
 */
#pragma once

#include "recorder/session/source_set.h"

enum { MAX_COSTLY_SOURCES = 4 };

struct overhead_reading {
	uint64_t time;
	uint64_t target_time;
	struct source_cost costs[MAX_COSTLY_SOURCES];
};

/* Set the limit, and zero the rest. */
struct overhead {
	double limit; /* in percent of the targets' own time, or 0 */
	uint64_t next_time;
	uint64_t raw_target_time; /* it falls when a process takes its time with it */
	uint64_t target_time; /* it never falls */
	struct overhead_reading start; /* of the span that is being judged */
	unsigned spans_over_limit; /* in a row */
	bool warned;
	bool is_exceeded;
};

/* Call it in every round until it sets `is_exceeded`, which it also records as a warning. */
MUST_CHECK struct error *overhead_update(struct overhead *overhead, struct source_set *sources);
