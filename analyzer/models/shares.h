/* What a merged profile has beyond any other: the part that each recording and host has in it. */
#pragma once

#include "common/lists.h"

/* Of a finding. */
struct finding_share {
	uint32_t owner; /* a recording, among the fleet's members; in the end a host, as a trait */
	uint32_t recordings;
	uint64_t bytes;
	uint64_t blocks;
	double rate;
};

typedef VECTOR(struct finding_share) share_list;

/* A host or label whose recordings have far more of a finding than the others, or far less. */
struct standout {
	uint32_t trait;
	/* Of its recordings, and of the others: */
	struct side_of_trait {
		uint32_t recordings;
		uint32_t affected; /* those that have some of the finding, or of its growth */
		double mean; /* of the rate if the finding grows, and else of the bytes */
	} with, without;
};

typedef VECTOR(struct standout) standout_list;

struct spread {
	const char *name; /* by which it was matched */
	bool is_pooled; /* it grows, but no recording shows that by itself */
	share_list hosts; /* the largest first */
	standout_list standouts;
};

struct shares {
	const struct fleet *fleet; /* NULL unless the profile is merged */
	VECTOR(struct contribution {
		uint32_t member;
		uint64_t value;
		uint64_t count;
		uint64_t lost; /* events */
	}) recordings; /* those that have the cost */
	VECTOR(struct spread) findings; /* by the finding's first part */
	size_t saw_nothing; /* recordings that are not sampled */
};

static inline void shares_deinit(struct shares *shares)
{
	VECTOR_FOR_EACH(spread, &shares->findings) {
		vector_deinit(&spread->hosts);
		vector_deinit(&spread->standouts);
	}
	vector_deinit(&shares->findings);
	vector_deinit(&shares->recordings);
}
