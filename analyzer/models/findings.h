/* Sorts a profile's sites into findings, judges them, and ranks them. */
#pragma once

#include "analyzer/models/own_frames.h"
#include "analyzer/models/site_group.h"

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

/*
 * Takes the groups that are not hidden, with their own verdicts. It gives each its `finding`, and
 * takes growth back from those whose finding has none. The findings' `sites` are left empty.
 */
MUST_CHECK struct error *findings_build(struct site_groups *groups, const struct own_frames *own,
					finding_list *findings);
void findings_deinit(finding_list *findings);

/* Growth leads by its rate, then what is lost, what may be growth by its rise, and the rest. */
int findings_compare(const struct finding *left, const struct finding *right);

/* Sorts them, and drops those that repeat. */
MUST_CHECK struct error *ids_keep_distinct(id_list *ids);

/* In rss_budget.c: */

/*
 * Sampling does not see the frees of blocks from before an attach or a fork, so a full cache that
 * turns over looks like a leak. This takes growth back where RSS does not bear it out. Each
 * candidate's members must have their owners as keys, and be in that order.
 */
MUST_CHECK struct error *rss_budget_apply(const struct site_groups *groups,
					  candidate_list *candidates);
