/* The heap's sites that come to one entry of a profile, while that is being built. */
#pragma once

#include "analyzer/models/profile.h"

struct site_group {
	uint32_t owner;
	uint32_t call;
	uint32_t label;
	/* Not part of the group's identity: */
	uint32_t first_site; /* plus one */
	uint32_t rank; /* among the profile's entries, plus one */
	uint32_t finding; /* among the profile's separate findings, plus one */
	bool started;
	bool is_hidden;
	double count;
	uint64_t freed_lately; /* bytes, as by a shutdown */
	struct profile_entry entry;
};

struct site_groups {
	const struct heap *heap;
	struct intern_table rows;
	VECTOR(struct group_link {
		uint32_t group; /* plus one, like the next */
		uint32_t next_site;
	}) of_site;
};

static inline struct site_group *site_group_at(const struct site_groups *groups, uint32_t id)
{
	return intern_table_row(&groups->rows, id);
}

static inline void site_group_add_evidence(const struct site_groups *groups,
					   const struct site_group *group,
					   struct evidence *evidence)
{
	const struct heap *heap = groups->heap;
	for (uint32_t link = group->first_site; link;
	     link = groups->of_site.items[link - 1].next_site)
		history_add_evidence(&heap->histories, &heap_site(heap, link - 1)->history,
				     &heap_owner(heap, group->owner)->life, evidence);
}
