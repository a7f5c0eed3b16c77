/*
 * All that a trace says about the growth of some sites, over equal parts of their processes' lives.
 * It adds up, so that sites of many stacks and workers are judged together. Zeroed, it is empty.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/units.h"

/* Over a shorter life, one burst of allocations at the start would look like growth. */
#define SHORTEST_JUDGED_LIFE (512 * MILLISECOND)

enum { PARTS = 32, WARM_UP_PARTS = PARTS / 4, PAST_PARTS = 8 };

/* Counts are of recorded blocks, and bytes are weighed by the odds of sampling. */
struct evidence {
	/* Rates go by the lives in which the level changed after the warm-up, if there are any. */
	struct lives {
		uint64_t start; /* of the earliest, within the window */
		uint64_t end; /* of the latest; 0 if none was long enough */
	} of_all, of_changing;

	double levels[PARTS]; /* the live bytes at each part's end */
	/* A *survivor* is live at the end. These go by the part in which it was allocated: */
	double survivors[PARTS];
	double survivor_bytes[PARTS];
	double deaths[PARTS]; /* the freed blocks, by how many whole parts they lived */
	double dead_bytes; /* of those that show in the levels */
	double variance; /* of these and the survivors' bytes */

	/* Blocks of the later half, and those that took the place of one that the trace never saw.
	 */
	struct replacements {
		double blocks;
		double replacing;
	} of_survivors, of_dead;
	double in_old_memory; /* survivors from after the warm-up, on pages that were there before
			       */

	/* For a trace that lacks its start: the survivors from before, over that time's parts. */
	double past[PAST_PARTS];
	double past_bytes; /* without the first part */
	uint64_t past_length;

	bool lacks_start; /* some process was attached to */

	/* Each site weighs as much as it has blocks, and these are parts of that weight. */
	double weight;
	double of_exited;
	double with_traffic;
	double went_idle[PARTS]; /* for the rest of the life */
	double in_gap[PARTS];
	double in_loss[PARTS];
	uint64_t lost_events; /* the most that any one process lost */
};

static inline struct lives evidence_lives(const struct evidence *evidence)
{
	return evidence->of_changing.end ? evidence->of_changing : evidence->of_all;
}

static inline uint64_t evidence_length(const struct evidence *evidence)
{
	return evidence_lives(evidence).end - evidence_lives(evidence).start;
}

/* The bytes a second at which the survivors from before the trace have piled up. */
static inline double evidence_past_rate(const struct evidence *evidence)
{
	return evidence->past_length ? evidence->past_bytes * PAST_PARTS / (PAST_PARTS - 1) *
					       SECOND / (double)evidence->past_length
				     : 0;
}
