#include "analyzer/models/site_group.h"

#include "analyzer/models/trend.h"

static bool has_brief_history(const struct site_groups *groups, const struct site_group *group,
			      struct brief_history *brief)
{
	uint32_t site = group->first_site - 1;
	return !groups->of_site.items[site].next_site &&
	       history_in_brief(&groups->heap->histories, &heap_site(groups->heap, site)->history,
				brief);
}

void site_group_add_evidence(const struct site_groups *groups, const struct site_group *group,
			     uint32_t times, struct evidence *evidence)
{
	const struct heap *heap = groups->heap;
	const struct life *life = &heap_owner(heap, group->owner)->life;
	struct brief_history brief;
	if (times > 1 && has_brief_history(groups, group, &brief)) {
		history_add_brief_evidence(&brief, times, life, evidence);
		return;
	}
	for (uint32_t link = group->first_site; link;
	     link = groups->of_site.items[link - 1].next_site)
		history_add_evidence(&heap->histories, &heap_site(heap, link - 1)->history, life,
				     evidence);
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
	struct known_history row = { .owner = group->owner, .group = id };
	group->twin = id;
	if (!has_brief_history(groups, group, &row.history))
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
		site_group_add_evidence(groups, group, 1, &evidence);
		profile->entries.items[id].verdict = profile->verdicts.count;
		TRY(VECTOR_PUSH(&profile->verdicts, trend_judge(&evidence)));
		group->freed_lately = trend_freed_lately(&evidence);
	}
	return NULL;
}
