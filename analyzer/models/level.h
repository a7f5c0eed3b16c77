/* The curve of some sites' live bytes, and the floor under it. */
#pragma once

#include "analyzer/models/rises.h"

struct level {
	struct curve bytes; /* without spikes of one part */
	struct curve floor; /* what is never undercut later */
	struct curve added; /* to the floor */
	/* These are of the time after the warm-up: */
	double rise; /* of the floor */
	double deepest_fall;
	int falls; /* that are at least half as deep */
};

struct level level_from(const struct curve *bytes);

/*
 * If the last three steps are those of a container that fills steadily and grows by a factor, and
 * the next one is not overdue, this is what it gains in a part; else 0.
 */
double level_container_pace(const struct level *level);

/* The first part that was about as high as the last ones. */
int level_reached_at(const struct level *level);
