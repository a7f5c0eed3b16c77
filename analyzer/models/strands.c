#include "analyzer/models/findings.h"
#include "analyzer/models/profile_builder.h"

/* NAN unless the owner's sampled growth has to be checked against it. */
static double rss_rise_of(const struct heap *heap, uint32_t owner)
{
	const struct life *life = &heap_owner(heap, owner)->life;
	return heap->live.space == SPACE_HEAP && life_can_be_judged(life) &&
			       catalog_image(heap->playback->catalog, owner)->origin != IMAGE_EXEC
		       ? life->rss_rise
		       : NAN;
}

static struct error *add_group(struct builder *builder, const struct site_group *group)
{
	struct profile *profile = builder->profile;
	struct strands *strands = &profile->strands;
	const struct heap *heap = builder->analysis->heap;
	const struct profile_entry *entry = group_entry(builder, group);
	struct strand strand = { .call = own_frames_first(&builder->own, entry->call) };
	strand.caller = telling_caller(&builder->own, strand.call);
	strand.line = symbols_call(profile->symbols, strand.call)->place;
	strand.caller_line = symbols_call(profile->symbols, strand.caller)->place;
	uint32_t *id = &strands->of_entry.items[entry->details];
	TRY(intern_table_add(&strands->table, &strand, id));
	if (!heap->sample_interval)
		return NULL;
	TRY(VECTOR_EXTEND(&strands->evidence, strands->table.count));
	site_group_add_evidence(&builder->groups, group, 1, &strands->evidence.items[*id]);
	if (!isnan(rss_rise_of(heap, group->owner)))
		((struct strand *)intern_table_row(&strands->table, *id))->unchecked_rise +=
			entry_verdict(profile, entry)->rise;
	return NULL;
}

struct error *builder_gather_strands(struct builder *builder)
{
	struct strands *strands = &builder->profile->strands;
	const struct heap *heap = builder->analysis->heap;
	INTERN_TABLE_INIT(&strands->table, struct strand, call);
	TRY(VECTOR_EXTEND(&strands->of_entry, builder->groups.list.count));
	VECTOR_FOR_EACH(group, &builder->groups.list) {
		if (!group->is_hidden)
			TRY(add_group(builder, group));
	}
	for (uint32_t owner = 0; heap->sample_interval && owner < heap->live.owners.count;
	     owner++) {
		double rise = heap_owner(heap, owner) ? rss_rise_of(heap, owner) : NAN;
		strands->rss_rise += isnan(rise) ? 0 : rise;
	}
	return NULL;
}
