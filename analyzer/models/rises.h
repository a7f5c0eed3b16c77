/* The shape of a rise: when something was added, and whether that goes on at its pace. */
#pragma once

#include <stdbool.h>

#include "analyzer/models/evidence.h"

/* A figure for each of the parts of a life that were seen. */
struct curve {
	double values[PARTS];
	int length;
};

double curve_sum(const struct curve *curve, int from, int to);

/* The first part holds what the start left behind, and does not count as a rise. */
struct rises {
	int count; /* of the parts that have one */
	int first; /* a rise that starts after a long calm does not take in earlier ones */
	int last;
	int calm; /* the parts after the last */
	bool goes_on; /* the calm is no longer than earlier pauses allow */
	bool is_regular;
};

struct rises rises_find(const struct curve *added);

/*
 * Whether the rises' later half is not much smaller than their earlier one, after some warm-up. A
 * value is made of so many `unit`s, which arrive at random; 0 says that it is exact.
 */
bool rises_keep_pace(const struct curve *added, const struct rises *rises, double unit);

/* What is added in a part, without the warm-up. */
double rises_pace(const struct curve *added, const struct rises *rises);
