/*
 * A *finding* is what a person would fix: the sites that share their first frame in the program's
 * own code, across callers and processes. It is split in two where only some of its callers grow.
 */
#pragma once

#include "analyzer/models/verdict.h"
#include "common/lists.h"

enum { CALLERS_KEPT = 3 };

/* Its calls are in the profile's symbols. */
struct finding {
	uint32_t call; /* the largest site's stack, from the own frame outwards */
	uint32_t whole_call; /* all of that stack */
	uint32_t relay; /* a named function in it that acts as a wrapper, yet may be the owner */
	bool has_own_frame;
	uint32_t image; /* that site's */
	uint32_t label; /* a slab's cache */
	uint64_t bytes;
	uint64_t blocks;
	double variance;
	uint64_t oldest_age;
	bool uncertain;
	bool is_running; /* some of its blocks are in a process that had not exited */
	struct verdict verdict;
	uint32_t stack_count;
	uint32_t caller_count;
	uint32_t callers[CALLERS_KEPT]; /* those with the most bytes */
	id_list pids;
	id_list sites; /* indexes in the profile's entries */
};

typedef VECTOR(struct finding) finding_list;

static inline bool finding_is_growing(const struct finding *finding)
{
	return verdict_trend(&finding->verdict) == TREND_GROWING;
}
