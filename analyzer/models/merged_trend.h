/*
 * The trend of one finding in many recordings. It grows if some of them show that by themselves, or
 * if the samples of all do together. Evidence that is not sampled gains nothing from being added
 * up: two late blocks in each of fifty processes are no leak.
 */
#pragma once

#include "analyzer/models/finding.h"
#include "analyzer/models/pools.h"
#include "analyzer/models/shares.h"

/* A zeroed one is empty. */
struct merged_trend {
	share_list shares; /* by recording, in their order */
	double unchecked_rise; /* as in a strand */
	bool is_pooled; /* it grows, but no recording shows that by itself */

	/* The rest is private. */
	VECTOR(struct own_growth {
		uint32_t share;
		struct verdict verdict;
	}) growth; /* that a recording shows by itself */
	struct verdict of_longest; /* among the others */
	uint64_t bytes_of_longest;
	double rise_of_others; /* without what may be a leak that is too slow to tell */
	uint64_t warm_up; /* in a shorter life, it may grow and yet level off later */
	pool_list pools;
	struct map pool_by_key;
	VECTOR(struct gain {
		uint32_t member;
		uint32_t strand;
		float rate;
		float past_rate;
	}) gains;
	struct verdict pooled;
	bool has_pooled; /* the samples of several recordings */
	id_list growing_strands; /* in the pool; empty if they only grow together */
};

/* What the RSS rose by in all sampled recordings, and the part of that which growth lays claim to.
 */
struct rss_claims {
	double rss;
	double claimed;
	uint64_t interval;
};

void merged_trend_deinit(struct merged_trend *trend);

/* A recording's findings come before its samples, and recordings come in their order. */
MUST_CHECK struct error *merged_trend_add_finding(struct merged_trend *trend, uint32_t member,
						  const struct finding *finding);
MUST_CHECK struct error *merged_trend_add_samples(struct merged_trend *trend, uint32_t member,
						  uint32_t strand, const struct evidence *evidence);

/* The first is called for all findings, and then the second, which also sets the shares' rates. */
MUST_CHECK struct error *merged_trend_judge_samples(struct merged_trend *trend,
						    struct rss_claims *claims);
MUST_CHECK struct error *merged_trend_conclude(struct merged_trend *trend,
					       const struct rss_claims *claims,
					       struct verdict *verdict);

/* Whether the samples show growth, and this strand has a part in it. */
bool merged_trend_has_growth_in(const struct merged_trend *trend, uint32_t strand);
