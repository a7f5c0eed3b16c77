/*
 * A *finding* is what a person would fix: the sites that share their first frame in the program's
 * own code, across callers and processes. It is split in two where only some of its callers grow.
 * After a scan, those that are lost together or that grow in one holder are joined.
 */
#pragma once

#include "analyzer/models/classes.h"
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
	struct classes classes;
	uint32_t holder; /* in the profile's tree: where most of its held blocks are, or 0 */
	id_list parts; /* indexes in the profile's separate findings; the first gives the title */
};

typedef VECTOR(struct finding) finding_list;

static inline bool finding_is_growing(const struct finding *finding)
{
	return verdict_is_growing(&finding->verdict);
}

/* Reports mark such a finding in colour. */
static inline bool finding_is_alarming(const struct finding *finding)
{
	return finding_is_growing(finding) || classes_have_loss(&finding->classes);
}

/* Whether more of it is lost than held. */
static inline bool finding_is_lost(const struct finding *finding)
{
	return classes_have_loss(&finding->classes) &&
	       classes_lost(&finding->classes) >= classes_held(&finding->classes);
}

/* Whether a scan has found most of it to be held, and none of it lost. */
static inline bool finding_is_held(const struct finding *finding)
{
	return !classes_have_loss(&finding->classes) &&
	       classes_held(&finding->classes) > finding->bytes / 2;
}

/* Whether some of it is lost, or no scan has shown any of it to be held. */
static inline bool finding_may_be_lost(const struct finding *finding)
{
	return classes_have_loss(&finding->classes) ||
	       (finding->blocks && !classes_held(&finding->classes));
}
