#include "analyzer/models/site_group.h"

#include "analyzer/models/trend.h"

void site_group_add_evidence(const struct site_groups *groups, const struct site_group *group,
			     struct evidence *evidence)
{
	const struct heap *heap = groups->heap;
	for (uint32_t link = group->first_site; link;
	     link = groups->of_site.items[link - 1].next_site)
		history_add_evidence(&heap->histories, &heap_site(heap, link - 1)->history,
				     &heap_owner(heap, group->owner)->life, evidence);
}

struct known_history {
	struct brief_history history;
	uint32_t owner;
	/* Not part of its identity: */
	uint32_t group;
};

/* Where there are very many sites, most have a block or two, and so many of them are alike. */
static struct error *find_twin(const struct site_groups *groups, struct intern_table *known,
			       uint32_t id)
{
	struct site_group *group = &groups->list.items[id];
	const struct heap_site *site = heap_site(groups->heap, group->first_site - 1);
	struct known_history row = { .owner = group->owner, .group = id };
	group->twin = id;
	if (groups->of_site.items[group->first_site - 1].next_site ||
	    !history_in_brief(&groups->heap->histories, &site->history, &row.history))
		return NULL;
	TRY(intern_table_add(known, &row, &id));
	group->twin = ((const struct known_history *)intern_table_row(known, id))->group;
	return NULL;
}

struct error *site_groups_judge(struct site_groups *groups)
{
	struct profile *profile = groups->profile;
	struct intern_table known CLEANUP(intern_table_deinit);
	INTERN_TABLE_INIT(&known, struct known_history, group);
	for (uint32_t id = 0; id < groups->list.count; id++) {
		TRY(find_twin(groups, &known, id));
		struct site_group *group = &groups->list.items[id];
		if (group->twin != id) {
			profile->entries.items[id].verdict =
				profile->entries.items[group->twin].verdict;
			group->freed_lately = groups->list.items[group->twin].freed_lately;
			continue;
		}
		struct evidence evidence = { 0 };
		site_group_add_evidence(groups, group, &evidence);
		profile->entries.items[id].verdict = profile->verdicts.count;
		TRY(VECTOR_PUSH(&profile->verdicts, trend_judge(&evidence)));
		group->freed_lately = trend_freed_lately(&evidence);
	}
	return NULL;
}
