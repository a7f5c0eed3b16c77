/*
 * Percentiles in bounded memory. They are exact up to DISTRIBUTION_EXACT_VALUES distinct values,
 * and within 0.1% after that. A zeroed distribution is empty.
 */
#pragma once

#include "common/map.h"

enum { DISTRIBUTION_EXACT_VALUES = 8192 };

struct distribution {
	struct map counts; /* by value */
	bool rounds;
	uint64_t count;
	uint64_t max;
	double sum;
};

void distribution_deinit(struct distribution *distribution);
MUST_CHECK struct error *distribution_add(struct distribution *distribution, uint64_t value);

/* The least value that this percentage of all values do not exceed; 0 if there are none. */
MUST_CHECK struct error *distribution_percentile(const struct distribution *distribution,
						 unsigned percent, uint64_t *value);
