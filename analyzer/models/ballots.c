#include "analyzer/models/ballots.h"

struct count {
	uint32_t subject;
	uint32_t candidate;
	/* Not part of the count's identity: */
	uint32_t example;
	double heaviest;
	double weight;
};

void ballots_deinit(struct ballots *ballots)
{
	intern_table_deinit(&ballots->votes);
	vector_deinit(&ballots->by_subject);
}

struct error *ballots_add(struct ballots *ballots, struct vote vote)
{
	if (!ballots->votes.row_size)
		INTERN_TABLE_INIT(&ballots->votes, struct count, example);
	uint32_t id;
	TRY(intern_table_add(&ballots->votes,
			     &(struct count){ vote.subject, .candidate = vote.candidate }, &id));
	struct count *count = intern_table_row(&ballots->votes, id);
	count->weight += vote.weight;
	if (vote.weight > count->heaviest) {
		count->heaviest = vote.weight;
		count->example = vote.example;
	}
	TRY(VECTOR_EXTEND(&ballots->by_subject, (size_t)vote.subject + 1));
	struct ballot *ballot = &ballots->by_subject.items[vote.subject];
	ballot->total += vote.weight;
	if (count->weight > ballot->lead)
		*ballot = (struct ballot){ vote.candidate, count->example, count->weight,
					   ballot->total };
	return NULL;
}
