/*
 * The HTML report of merged recordings. They share no clock and no processes, so it has findings,
 * flame graphs and the list of recordings, and nothing that follows time.
 */
#pragma once

#include "analyzer/models/profile.h"

struct fleet_page {
	uint64_t rows; /* how many each list shows; 0 leaves that to the list */
	const struct profile *lead; /* one of the next */
	const struct profile *profiles[COST_COUNT]; /* NULL for those that it lacks */
};

MUST_CHECK struct error *fleet_page_write(const struct fleet_page *page, FILE *file);

/* A merged finding's hosts, for its card. */
MUST_CHECK struct error *fleet_page_write_spread(const struct profile *leaks,
						 const struct finding *finding, FILE *file);
