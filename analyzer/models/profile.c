#include "analyzer/models/profile.h"

#include "analyzer/models/runtime_blocks.h"
#include "analyzer/symbols/allocators.h"

/* The sites that come to the same entry. */
struct group {
	uint32_t owner;
	uint32_t call;
	uint32_t label;
	/* Not part of the group's identity: */
	uint32_t history; /* in the builder, plus one */
	uint32_t rank; /* among the profile's entries, plus one */
	bool started;
	double count;
	struct profile_entry entry;
};

struct builder {
	struct analysis *analysis;
	struct profile *profile;
	struct intern_table groups;
	VECTOR(struct history) histories;
	VECTOR(uint32_t) group_of_site; /* plus one */
};

static void builder_deinit(struct builder *builder)
{
	intern_table_deinit(&builder->groups);
	vector_deinit(&builder->histories);
	vector_deinit(&builder->group_of_site);
}

static struct group *group_at(const struct builder *builder, uint32_t id)
{
	return intern_table_row(&builder->groups, id);
}

static struct error *find_group(struct builder *builder, struct group key, uint32_t image,
				uint32_t *id)
{
	TRY(intern_table_add(&builder->groups, &key, id));
	struct group *group = group_at(builder, *id);
	group->entry.image = !group->started || group->entry.image == image ? image : 0;
	group->entry.call = key.call;
	group->entry.label = key.label;
	group->started = true;
	return NULL;
}

static struct error *gather_samples(struct builder *builder)
{
	struct symbols *symbols = &builder->analysis->playback->symbols;
	const struct intern_table *sites = &builder->analysis->stacks[builder->profile->cost].rows;
	const struct weighted_stack *rows = sites->rows;
	for (size_t index = 0; index < sites->count; index++)
		TRY(symbols_request(symbols, rows[index].stack));
	TRY(symbols_resolve(symbols));

	for (size_t index = 0; index < sites->count; index++) {
		const struct weighted_stack *site = &rows[index];
		struct group key = { .owner = site->image,
				     .call = symbols_call_of(symbols, site->stack),
				     .label = site->thread_name };
		uint32_t id;
		TRY(find_group(builder, key, site->image, &id));
		group_at(builder, id)->entry.value += site->weight;
		group_at(builder, id)->count += (double)site->samples;
	}
	return NULL;
}

static const struct amount *amount_for(const struct heap_site *site, enum cost cost)
{
	return (const struct amount *)((const char *)site + cost_rows[cost].amount);
}

static struct error *add_history(struct builder *builder, struct group *group,
				 const struct history *history)
{
	if (!group->history) {
		TRY(VECTOR_EXTEND(&builder->histories, builder->histories.count + 1));
		group->history = builder->histories.count;
	}
	history_add(&builder->histories.items[group->history - 1], history);
	return NULL;
}

static struct error *add_site(struct builder *builder, uint32_t site_id)
{
	struct profile *profile = builder->profile;
	const struct heap *heap = builder->analysis->heap;
	const struct heap_site *site = heap_site(heap, site_id);
	const struct amount *amount = amount_for(site, profile->cost);
	uint32_t call = symbols_call_of(profile->symbols, site->stack);
	bool suppressed = false;
	if (profile->cost == COST_LEAKED)
		TRY(suppressions_match(
			&builder->analysis->suppressions, profile->symbols,
			(struct suppression_subject){ site->image, call, site->heap_call },
			&profile->warnings, &suppressed));
	if (suppressed) {
		profile->suppressed_bytes += amount->bytes;
		profile->suppressed_blocks += round_unsigned(amount->blocks);
		return NULL;
	}

	struct group key = { .owner = site->owner,
			     .call = allocator_caller(profile->symbols, call, profile->space),
			     .label = site->label };
	uint32_t id;
	TRY(find_group(builder, key, site->image, &id));
	builder->group_of_site.items[site_id] = id + 1;
	struct group *group = group_at(builder, id);
	struct profile_entry *entry = &group->entry;
	group->count += amount->blocks;
	entry->value += amount->bytes;
	entry->variance +=
		profile->unit == UNIT_BYTES ? amount->bytes_variance : amount->blocks_variance;
	entry->uncertain |= site->uncertain ||
			    (cost_rows[profile->cost].cumulative && site->uncertain_before_window);
	if (profile->cost != COST_LEAKED)
		return NULL;
	entry->oldest_age = MAX(entry->oldest_age, site->oldest_age);
	return site->history
		       ? add_history(builder, group, &heap->histories.items[site->history - 1])
		       : NULL;
}

static struct error *gather_heap(struct builder *builder)
{
	struct symbols *symbols = &builder->analysis->playback->symbols;
	const struct heap *heap = builder->analysis->heap;
	enum cost cost = builder->profile->cost;
	for (uint32_t id = 0; id < heap->sites.count; id++) {
		if (amount_for(heap_site(heap, id), cost)->blocks > 0)
			TRY(symbols_request(symbols, heap_site(heap, id)->stack));
	}
	TRY(symbols_resolve(symbols));

	TRY(VECTOR_EXTEND(&builder->group_of_site, heap->sites.count));
	for (uint32_t id = 0; id < heap->sites.count; id++) {
		if (amount_for(heap_site(heap, id), cost)->blocks > 0)
			TRY(add_site(builder, id));
	}
	return NULL;
}

/* Returns whether the group is to be shown. */
static bool complete_group(struct builder *builder, struct group *group)
{
	struct profile *profile = builder->profile;
	struct profile_entry *entry = &group->entry;
	entry->count = round_unsigned(group->count);
	if (cost_rows[profile->cost].is_memory && profile->unit == UNIT_COUNT)
		entry->value = entry->count;
	if (profile->cost != COST_LEAKED)
		return true;

	if (group->history)
		entry->trend = history_trend(
			&builder->histories.items[group->history - 1],
			&heap_owner(builder->analysis->heap, group->owner)->clock, &entry->rate);
	if (builder->analysis->query.shows_runtime_blocks || profile->space != SPACE_HEAP ||
	    !is_runtime_block(&builder->analysis->runtime_blocks,
			      (struct runtime_suspect){ entry->image, entry->call, entry->value,
							entry->count,
							entry->trend == TREND_GROWING }))
		return true;
	profile->suppressed_bytes += entry->value;
	profile->suppressed_blocks += entry->count;
	return false;
}

static int compare_groups(const void *left_group, const void *right_group)
{
	const struct group *left = *(const struct group *const *)left_group;
	const struct group *right = *(const struct group *const *)right_group;
	return COMPARE(right->entry.trend == TREND_GROWING, left->entry.trend == TREND_GROWING)
		       ?: COMPARE(right->entry.value, left->entry.value)
		       ?: COMPARE(right->entry.count, left->entry.count)
		       ?: COMPARE(left, right);
}

static struct error *rank_groups(struct builder *builder)
{
	struct profile *profile = builder->profile;
	VECTOR(struct group *) shown CLEANUP(vector_deinit) = { 0 };
	for (uint32_t id = 0; id < builder->groups.count; id++) {
		if (complete_group(builder, group_at(builder, id)))
			TRY(VECTOR_PUSH(&shown, group_at(builder, id)));
	}
	VECTOR_SORT(&shown, compare_groups);

	TRY(VECTOR_RESERVE(&profile->entries, shown.count));
	VECTOR_FOR_EACH(group, &shown) {
		const struct profile_entry *entry = &(*group)->entry;
		TRY(VECTOR_PUSH(&profile->entries, *entry));
		(*group)->rank = profile->entries.count;
		profile->value += entry->value;
		profile->count += entry->count;
		profile->variance += entry->variance;
		profile->uncertain |= entry->uncertain;
	}
	return NULL;
}

static int compare_objects(const void *left_object, const void *right_object)
{
	const struct profile_object *left = left_object;
	const struct profile_object *right = right_object;
	return COMPARE(right->age, left->age)
		       ?: COMPARE(left->address, right->address) ?: COMPARE(left->entry, right->entry);
}

static struct error *list_objects(struct builder *builder)
{
	struct profile *profile = builder->profile;
	VECTOR_FOR_EACH(object, &builder->analysis->heap->objects) {
		uint32_t group = builder->group_of_site.items[object->site];
		uint32_t rank = group ? group_at(builder, group - 1)->rank : 0;
		if (rank)
			TRY(VECTOR_PUSH(&profile->objects,
					(struct profile_object){ object->address, object->size,
								 object->age, rank - 1 }));
	}
	VECTOR_SORT(&profile->objects, compare_objects);
	return NULL;
}

static struct error *warn_of_entries(struct profile *profile)
{
	uint64_t cut = 0;
	uint64_t cut_value = 0;
	uint64_t uncertain = 0;
	VECTOR_FOR_EACH(entry, &profile->entries) {
		bool is_cut = symbols_call(profile->symbols, entry->call)->cut;
		cut += is_cut;
		cut_value += is_cut ? entry->value : 0;
		uncertain += entry->uncertain;
	}
	if (cut)
		TRY(warnings_add(&profile->warnings, WARNING_REMARK,
				 "%s stack%s cut (%s in all): the outermost frames are missing",
				 format_count(cut).text, cut == 1 ? " is" : "s are",
				 profile_format(profile, cut_value).text));
	if (uncertain)
		TRY(warnings_add(
			&profile->warnings, WARNING_REMARK,
			"%s site%s uncertain: events there may have gone unseen or come late",
			format_count(uncertain).text, uncertain == 1 ? " is" : "s are"));
	if (profile->estimated)
		TRY(warnings_add(
			&profile->warnings, WARNING_REMARK,
			"figures are estimates from one allocation per %s; the total is within "
			"%s with 95%% confidence, and small sites may be missing",
			format_size(profile->playback->header->sample_interval).text,
			profile_format(profile, margin_of_error(profile->variance)).text));
	if (profile->suppressed_blocks)
		TRY(warnings_add(&profile->warnings, WARNING_REMARK, "%s in %s block%s suppressed",
				 format_size(profile->suppressed_bytes).text,
				 format_count(profile->suppressed_blocks).text,
				 profile->suppressed_blocks == 1 ? " is" : "s is"));
	return NULL;
}

static struct error *warn_of_silence(const struct analysis *analysis, struct profile *profile)
{
	if (cost_rows[profile->cost].is_memory)
		return heap_warn_of_unseen(analysis->heap, &profile->warnings);
	if (profile->count)
		return NULL;
	const char *cause = "the target was idle, or ran too briefly";
	if (coverage_lacks_events(profile->playback, analysis_source(analysis, profile->cost)))
		cause = "they may all be in the part that is missing";
	else if (coverage_lacks_children(profile->playback))
		cause = SILENCE_OF_PARENTS;
	return warnings_add(&profile->warnings, WARNING_LOUD, "there is no %s sample: %s",
			    cost_rows[profile->cost].title, cause);
}

static void describe(const struct analysis *analysis, enum cost cost, struct profile *profile)
{
	const struct playback *playback = analysis->playback;
	*profile = (struct profile){
		.playback = playback,
		.symbols = &playback->symbols,
		.cost = cost,
		.space = SPACE_COUNT,
	};
	if (!cost_rows[cost].is_memory) {
		const char *event = catalog_string(playback->catalog, playback->header->cpu_event);
		bool timed = cpu_period_is_time(playback);
		profile->unit = timed ? UNIT_NANOSECONDS : UNIT_COUNT;
		profile->unit_name = timed ? "nanoseconds" : *event ? event : "events";
		return;
	}
	profile->space = analysis->space;
	profile->older_than = analysis->query.older_than;
	profile->unit = cost_rows[cost].unit;
	profile->unit_name = profile->unit == UNIT_BYTES ? "bytes" : "allocations";
	profile->estimated = analysis->heap->sample_interval;
	profile->peak_time = analysis->heap->peak_time;
}

struct error *profile_of(struct analysis *analysis, enum cost cost, struct profile **profile)
{
	TRY_ALLOCATE(analysis->profiles[cost], 1);
	struct profile *created = *profile = analysis->profiles[cost];
	describe(analysis, cost, created);

	struct builder builder CLEANUP(builder_deinit) = { .analysis = analysis,
							   .profile = created };
	INTERN_TABLE_INIT(&builder.groups, struct group, history);
	TRY(cost_rows[cost].is_memory ? gather_heap(&builder) : gather_samples(&builder));
	TRY(rank_groups(&builder));
	if (cost == COST_LEAKED)
		TRY(list_objects(&builder));

	TRY(warn_of_silence(analysis, created));
	TRY(coverage_assess(analysis->playback, analysis_source(analysis, cost),
			    cost_rows[cost].cumulative, &created->coverage, &created->warnings));
	created->uncertain |= created->coverage.uncertain;
	return warn_of_entries(created);
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	vector_deinit(&profile->entries);
	vector_deinit(&profile->objects);
	warnings_deinit(&profile->warnings);
	free(profile);
}

struct error *profile_read(struct analysis *analysis, enum cost cost, struct profile **profile)
{
	TRY(analysis_want(analysis, cost));
	TRY(playback_run(analysis->playback));
	return profile_of(analysis, cost, profile);
}

struct unit_text profile_format(const struct profile *profile, uint64_t value)
{
	if (profile->unit == UNIT_BYTES)
		return format_size(value);
	return profile->unit == UNIT_NANOSECONDS ? format_duration(value) : format_count(value);
}
