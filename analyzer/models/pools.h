/* The sampled evidence of several recordings, added up part by part of their lives. */
#pragma once

#include "analyzer/models/evidence.h"
#include "analyzer/models/verdict.h"
#include "common/vector.h"

/* A zeroed one is empty. */
struct pool {
	uint32_t strand;
	bool has_several; /* recordings */

	/* The rest is private. */
	uint32_t member; /* the latest */
	struct evidence evidence;
	double lives;
	double lengths;
	double lives_with_past;
	double past_lengths;
	/* Pairs of survivors of one recording, from after its warm-up: */
	double pairs;
	double distant_pairs; /* those from different times */
	double repeaters; /* the recordings that have such a pair */
};

typedef VECTOR(struct pool) pool_list;

/* Lengths of one class differ by less than a factor of 2. */
uint32_t length_class(uint64_t length);

void pool_add_evidence(struct pool *pool, uint32_t member, const struct evidence *evidence);
void pool_add(struct pool *sum, const struct pool *added);

/* The mean of its lives. */
uint64_t pool_length(const struct pool *pool);

/* Its rate means little, since the lives differ in length. */
struct verdict pool_judge(const struct pool *pool);

/* Whether it rose less in its later half, by more than chance explains. */
bool pool_clearly_slows(const struct pool *pool);
