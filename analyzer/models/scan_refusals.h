/* Refused scans, summed up by their reason, since hundreds of processes can share one. */
#pragma once

#include "analyzer/playback/scans.h"

struct refusal_group {
	uint64_t reason; /* a string of the catalog */
	/* Not part of the group's identity: */
	const struct scan *first;
	uint64_t latest_moment;
	uint64_t count;
	uint64_t with_scan; /* those whose process has a scan all the same */
};

/* The groups are in the order of their first refusals. */
static inline void refusal_groups_init(struct intern_table *groups)
{
	INTERN_TABLE_INIT(groups, struct refusal_group, first);
}

static inline MUST_CHECK struct error *refusal_groups_add(struct intern_table *groups,
							  const struct scans *scans,
							  const struct scan *refusal)
{
	uint32_t id;
	TRY(intern_table_add(groups, &(struct refusal_group){ refusal->label, .first = refusal },
			     &id));
	struct refusal_group *group = intern_table_row(groups, id);
	group->latest_moment = MAX(group->latest_moment, refusal->moment);
	group->count++;
	group->with_scan += scans_latest(scans, refusal->image) != NULL;
	return NULL;
}
