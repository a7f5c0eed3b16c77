/*
 * Sorts a profile's sites by their own frames into *candidates* for findings, and judges those. One
 * is split in two where only some of its callers or processes grow.
 */
#pragma once

#include "analyzer/models/own_frames.h"
#include "analyzer/models/site_group.h"

/* Among many callers or processes, one will seem to grow by chance. */
enum { STRENGTH_OF_A_PART = 2 };

/* A site on its way into a finding. */
struct finding_member {
	uint32_t group;
	/* These two are copied from the group and its entry, which lie far apart in memory. */
	uint32_t twin;
	uint32_t label;
	uint32_t own_call;
	uint32_t cursor; /* a frame further out, by which the members are being told apart */
	uint32_t key; /* that frame's line or address, as an id */
	enum trend trend; /* of the narrowest set of callers that has one */
};

/* A run of members, and the verdict on them. */
struct candidate {
	struct finding_member *members;
	size_t count;
	struct verdict verdict;
};

typedef VECTOR(struct candidate) candidate_list;

/* Set the first two members and zero the rest. */
struct sorter {
	struct site_groups *groups;
	const struct own_frames *own;
	struct intern_table lines; /* places, whether inlined or not */
	id_list line_of_place; /* plus one; for members without a label */
	id_list times_of_twin; /* by group; all 0 but while a candidate is judged */
	VECTOR(struct finding_member) members;
	candidate_list candidates;
};

void sorter_deinit(struct sorter *sorter);

/* Takes the groups that are not hidden. Each candidate's members are in the order of their owners.
 */
MUST_CHECK struct error *sorter_find_candidates(struct sorter *sorter);

static inline struct site_group *member_group(const struct sorter *sorter,
					      const struct finding_member *member)
{
	return &sorter->groups->list.items[member->group];
}

static inline struct profile_entry *member_entry(const struct sorter *sorter,
						 const struct finding_member *member)
{
	return &sorter->groups->profile->entries.items[member->group];
}

/* The line, or else the address, by which findings are told apart. Its key ends before `frame`. */
struct place finding_line(const struct symbols *symbols, uint32_t call, uint32_t label);

/* Sets its cursor, and the key that goes with that. */
MUST_CHECK struct error *member_move_cursor(struct sorter *sorter, struct finding_member *member,
					    uint32_t call);

/* By key, and then by group. */
MUST_CHECK struct error *candidate_sort(struct candidate all);

/* Takes the members with the first key off a sorted candidate. */
struct candidate candidate_take_run(struct candidate *rest);

/* In rss_budget.c: */

/*
 * Sampling does not see the frees of blocks from before an attach or a fork, so a full cache that
 * turns over looks like a leak. This takes growth back where RSS does not bear it out. Each
 * candidate's members must have their owners as keys, and be in that order.
 */
MUST_CHECK struct error *rss_budget_apply(const struct site_groups *groups,
					  candidate_list *candidates);

/* Its tests: whether a verdict rests on what RSS must bear out, and whether RSS rose too little. */
bool verdict_needs_rss(const struct verdict *verdict);
bool rss_falls_short(double rss, double rise, uint64_t interval);
/* Whether it rose too little for all that is `claimed`, and the rest explains it without `rise`. */
bool rss_needs_none_of(double rss, double rise, double claimed, uint64_t interval);
