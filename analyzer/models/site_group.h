/* The heap's sites that come to one entry of a profile, while that is being built. */
#pragma once

#include "analyzer/models/profile.h"

struct site_group {
	uint32_t owner;
	uint32_t first_site; /* plus one */
	uint32_t
		twin; /* the first group that is known to have the same history; it may be itself */
	uint32_t rank; /* among the profile's entries, plus one */
	uint32_t finding; /* among the profile's separate findings, plus one */
	bool is_hidden;
	double count;
	uint64_t freed_lately; /* bytes, as by a shutdown */
};

struct site_groups {
	const struct heap *heap;
	struct profile *profile;
	VECTOR(struct site_group) list;
	VECTOR(struct group_link {
		uint32_t group; /* plus one, like the next */
		uint32_t next_site;
	}) of_site;
};

/* Until the profile's entries are ranked, each group has the one at its own index. */
static inline struct profile_entry *site_group_entry(const struct site_groups *groups,
						     const struct site_group *group)
{
	return &groups->profile->entries.items[group - groups->list.items];
}

/* `times` counts the group and those of its twins whose evidence is to be added with it. */
void site_group_add_evidence(const struct site_groups *groups, const struct site_group *group,
			     uint32_t times, struct evidence *evidence);

/* Gives each group its twin and `freed_lately`, and its entry a verdict. */
MUST_CHECK struct error *site_groups_judge(struct site_groups *groups);
