/* Puts a profile's entries in their order. */
#include "analyzer/models/profile_builder.h"

typedef VECTOR(struct contender {
	uint64_t key;
	uint32_t entry;
}) contender_list;

/* What entries are ranked by, the highest first. Each criterion outweighs those before it. */
enum criterion { BY_COUNT, BY_VALUE, BY_LOSS, BY_GROWTH };

static uint64_t score(const struct profile *profile, const struct profile_entry *entry,
		      enum criterion criterion)
{
	switch (criterion) {
	case BY_COUNT:
		return entry->count;
	case BY_VALUE:
		return entry->value;
	case BY_LOSS:
		return profile->entry_classes.count
			       ? classes_lost(&profile->entry_classes.items[entry->details])
			       : 0;
	default:
		return entry_is_growing(profile, entry);
	}
}

/* Keeps only these entries. */
static struct error *rank(struct profile *profile, contender_list *shown)
{
	enum criterion last = cost_is_of_leaks(profile->cost) ? BY_GROWTH : BY_VALUE;
	for (enum criterion criterion = BY_COUNT; criterion <= last; criterion++) {
		VECTOR_FOR_EACH(contender, shown)
			contender->key = ~score(profile, &profile->entries.items[contender->entry],
						criterion);
		TRY(SORT_BY_MEMBER(shown->items, shown->count, key));
	}
	entry_list unranked CLEANUP(vector_deinit) = profile->entries;
	profile->entries = (entry_list){ 0 };
	TRY(VECTOR_RESERVE(&profile->entries, shown->count));
	VECTOR_FOR_EACH(contender, shown) {
		const struct profile_entry *entry = &unranked.items[contender->entry];
		TRY(VECTOR_PUSH(&profile->entries, *entry));
		profile->value += entry->value;
		profile->count += entry->count;
		profile->variance += entry->variance;
		profile->uncertain |= entry->uncertain;
		struct classes classes = entry_classes(profile, entry);
		classes_add(&profile->classes, &classes);
	}
	return NULL;
}

struct error *profile_rank_entries(struct profile *profile)
{
	contender_list shown CLEANUP(vector_deinit) = { 0 };
	for (uint32_t id = 0; id < profile->entries.count; id++)
		TRY(VECTOR_PUSH(&shown, (struct contender){ .entry = id }));
	return rank(profile, &shown);
}

struct error *builder_rank_entries(struct builder *builder)
{
	struct profile *profile = builder->profile;
	contender_list shown CLEANUP(vector_deinit) = { 0 };
	for (uint32_t id = 0; id < profile->entries.count; id++) {
		const struct site_group *group = group_at(builder, id);
		if (!group->is_hidden && (group->count > 0 || profile->entries.items[id].value))
			TRY(VECTOR_PUSH(&shown, (struct contender){ .entry = id }));
	}
	TRY(rank(profile, &shown));
	for (uint32_t index = 0; index < profile->entries.count; index++) {
		struct site_group *group = group_at(builder, profile->entries.items[index].details);
		group->rank = index + 1;
		if (group->finding)
			TRY(VECTOR_PUSH(&profile->separate_findings.items[group->finding - 1].sites,
					index));
	}
	return NULL;
}
