/* For each of many subjects, the candidate that has the most weight. A zeroed set is empty. */
#pragma once

#include "common/intern.h"

struct ballot {
	uint32_t winner;
	uint32_t example; /* that of the winner's heaviest vote */
	double lead; /* the winner's weight, or 0 if there was no vote */
	double total;
};

struct ballots {
	/* All of it is private. */
	struct intern_table votes;
	VECTOR(struct ballot) by_subject;
};

struct vote {
	uint32_t subject; /* a small id */
	uint32_t candidate;
	uint32_t example;
	double weight;
};

void ballots_deinit(struct ballots *ballots);
MUST_CHECK struct error *ballots_add(struct ballots *ballots, struct vote vote);

static inline struct ballot ballots_result(const struct ballots *ballots, uint32_t subject)
{
	return subject < ballots->by_subject.count ? ballots->by_subject.items[subject]
						   : (struct ballot){ 0 };
}

static inline bool ballot_has_majority(struct ballot ballot)
{
	return ballot.lead > ballot.total / 2;
}
