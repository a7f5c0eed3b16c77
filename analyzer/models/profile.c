#include "analyzer/models/profile.h"

#include "analyzer/models/findings.h"
#include "analyzer/models/merger.h"
#include "analyzer/models/profile_builder.h"
#include "analyzer/models/runtime_blocks.h"
#include "analyzer/models/trend.h"
#include "analyzer/symbols/allocators.h"

static void builder_deinit(struct builder *builder)
{
	intern_table_deinit(&builder->keys);
	vector_deinit(&builder->groups.list);
	vector_deinit(&builder->groups.of_site);
	own_frames_deinit(&builder->own);
	map_deinit(&builder->site_by_stack);
	vector_deinit(&builder->is_share_suppressed);
}

struct error *builder_find_group(struct builder *builder, struct group_key key, uint32_t image,
				 uint32_t *id)
{
	struct profile *profile = builder->profile;
	TRY(intern_table_add_under(&builder->keys, key.call, &key, id));
	if (*id < profile->entries.count) {
		if (profile->entries.items[*id].image != image)
			profile->entries.items[*id].image = 0;
		return NULL;
	}
	TRY(VECTOR_PUSH(&builder->groups.list, (struct site_group){ .owner = key.owner }));
	return VECTOR_PUSH(&profile->entries,
			   (struct profile_entry){ image, key.call, key.label, .details = *id });
}

/* A site whose blocks were all freed still bears on its finding's trend. */
static bool bears_on(const struct heap *heap, uint32_t id, enum cost cost)
{
	const struct heap_site *site = heap_site(heap, id);
	if (heap_site_sum(heap, id, cost_rows[cost].sum)->blocks > 0)
		return true;
	return cost_is_of_leaks(cost) && (site->history.dead || site->history.first_cohort) &&
	       life_can_be_judged(&heap_owner(heap, site->owner)->life);
}

struct error *builder_match_site(struct builder *builder, const struct heap_site *site,
				 bool *suppressed)
{
	struct profile *profile = builder->profile;
	uint32_t call = symbols_call_of(profile->symbols, site->stack);
	return suppressions_match(
		&builder->analysis->suppressions, profile->symbols,
		(struct suppression_subject){ site->image, call, site->heap_call },
		&profile->warnings, suppressed);
}

/* A pattern is of no more use once its blocks are freed, unless only the shutdown frees them. */
static struct error *find_used_patterns(struct builder *builder)
{
	const struct heap *heap = builder->analysis->heap;
	suppressions_forget_uses(&builder->analysis->suppressions);
	for (uint32_t id = 0; id < heap->sites.count; id++) {
		const struct heap_site *site = heap_site(heap, id);
		if (!bears_on(heap, id, COST_LEAKED))
			continue;
		struct evidence evidence = { 0 };
		history_add_evidence(&heap->histories, &site->history,
				     &heap_owner(heap, site->owner)->life, &evidence);
		if (site->leaked.blocks > 0 || trend_judge(&evidence).freed_at_shutdown)
			TRY(builder_match_site(builder, site, &(bool){ false }));
	}
	return NULL;
}

static struct error *add_site(struct builder *builder, uint32_t site_id)
{
	struct profile *profile = builder->profile;
	const struct heap *heap = builder->analysis->heap;
	const struct heap_site *site = heap_site(heap, site_id);
	const struct amount *amount = heap_site_sum(heap, site_id, cost_rows[profile->cost].sum);
	uint32_t call = symbols_call_of(profile->symbols, site->stack);
	bool suppressed = false;
	if (cost_is_of_leaks(profile->cost))
		TRY(builder_match_site(builder, site, &suppressed));
	if (suppressed) {
		profile->suppressed_bytes += amount->bytes;
		profile->suppressed_blocks += round_unsigned(amount->blocks);
		return NULL;
	}

	struct group_key key = { .owner = site->owner,
				 .call = allocator_caller(profile->symbols, call, profile->space),
				 .label = site->label };
	uint32_t id;
	TRY(builder_find_group(builder, key, site->image, &id));
	struct site_group *group = group_at(builder, id);
	builder->groups.of_site.items[site_id] = (struct group_link){ id + 1, group->first_site };
	group->first_site = site_id + 1;
	struct profile_entry *entry = group_entry(builder, group);
	group->count += amount->blocks;
	entry->value += amount->bytes;
	entry->variance +=
		profile->unit == UNIT_BYTES ? amount->bytes_variance : amount->blocks_variance;
	entry->uncertain |= site->uncertain ||
			    (cost_rows[profile->cost].cumulative && site->uncertain_before_window);
	entry->oldest_age = MAX(entry->oldest_age, site->oldest_age);
	return NULL;
}

static struct error *gather_heap(struct builder *builder)
{
	struct symbols *symbols = &builder->analysis->playback->symbols;
	const struct heap *heap = builder->analysis->heap;
	enum cost cost = builder->profile->cost;
	for (uint32_t id = 0; id < heap->sites.count; id++) {
		if (bears_on(heap, id, cost))
			TRY(symbols_request(symbols, heap_site(heap, id)->stack));
	}
	if (cost_is_of_leaks(cost))
		TRY(builder_request_scans(builder));
	TRY(symbols_resolve(symbols));

	TRY(VECTOR_EXTEND(&builder->groups.of_site, heap->sites.count));
	for (uint32_t id = 0; id < heap->sites.count; id++) {
		if (bears_on(heap, id, cost))
			TRY(add_site(builder, id));
	}
	return cost == COST_LEAKED && builder->analysis->suppressions.list.count
		       ? find_used_patterns(builder)
		       : NULL;
}

static void hide_if_of_runtime(struct builder *builder, struct site_group *group)
{
	struct profile *profile = builder->profile;
	const struct profile_entry *entry = group_entry(builder, group);
	/* One sample of the runtime's buffer stands for many blocks that it does not have. */
	uint64_t interval = builder->analysis->heap->sample_interval;
	uint64_t samples =
		entry->variance > 0 ? MIN(entry->count, entry->value / interval) : entry->count;
	struct runtime_suspect suspect = { entry->image, entry->call, entry->value, samples,
					   entry_is_growing(profile, entry) };
	if (!is_runtime_block(&builder->analysis->runtime_blocks, suspect))
		return;
	group->is_hidden = true;
	profile->suppressed_bytes += entry->value;
	profile->runtime_bytes += entry->value;
	profile->suppressed_blocks += entry->count;
}

static void note_growth(struct builder *builder, struct site_group *group)
{
	const struct profile *profile = builder->profile;
	struct profile_entry *entry = group_entry(builder, group);
	const struct finding *finding =
		group->finding ? &profile->separate_findings.items[group->finding - 1] : NULL;
	entry->is_in_growth = finding && finding_is_growing(finding);
	if (profile->cost != COST_GROWING)
		return;
	group->is_hidden = !entry->is_in_growth;
	/* What a shutdown has freed counts as it was before. */
	if (finding && finding->verdict.freed_at_shutdown)
		entry->value += group->freed_lately;
}

static void round_counts(struct builder *builder)
{
	const struct profile *profile = builder->profile;
	VECTOR_FOR_EACH(group, &builder->groups.list) {
		struct profile_entry *entry = group_entry(builder, group);
		entry->count = round_unsigned(group->count);
		if (cost_rows[profile->cost].is_memory && profile->unit == UNIT_COUNT)
			entry->value = entry->count;
	}
}

static struct error *find_findings(struct builder *builder)
{
	struct analysis *analysis = builder->analysis;
	struct profile *profile = builder->profile;
	for (enum reason reason = 0; reason < REASON_COUNT; reason++)
		TRY(VECTOR_PUSH(&profile->verdicts, (struct verdict){ .reason = reason }));
	TRY(site_groups_judge(&builder->groups));
	if (!analysis->query.shows_runtime_blocks && profile->space == SPACE_HEAP) {
		TRY(runtime_blocks_update(&analysis->runtime_blocks));
		VECTOR_FOR_EACH(group, &builder->groups.list)
			hide_if_of_runtime(builder, group);
	}
	TRY(builder_classify(builder));
	round_counts(builder);
	TRY(own_frames_init(&builder->own, analysis->heap, &analysis->query.wrappers));
	TRY(findings_build(&builder->groups, &builder->own, &profile->separate_findings));
	VECTOR_FOR_EACH(finding, &profile->separate_findings) {
		profile->growth += finding->verdict.rate;
		profile->freed_at_shutdown += finding->verdict.freed_at_shutdown;
	}
	VECTOR_FOR_EACH(group, &builder->groups.list)
		note_growth(builder, group);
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
	const struct heap *heap = builder->analysis->heap;
	VECTOR_FOR_EACH(object, &heap->objects) {
		const struct site_group *group = group_of_site(builder, object->site);
		if (!group || !group->rank ||
		    (object->share && builder->is_share_suppressed.items[object->share - 1]))
			continue;
		struct profile_object listed = { object->address, object->size, object->age,
						 group->rank - 1, CLASS_UNSCANNED };
		if (object->share)
			listed.block_class = heap_share(heap, object->share - 1)->block_class;
		TRY(VECTOR_PUSH(&profile->objects, listed));
	}
	VECTOR_SORT(&profile->objects, compare_objects);
	return NULL;
}

/* A process that ended before the window has nothing in it. */
static bool saw_allocations(const struct heap *heap, enum cost cost)
{
	uint64_t from = cost_is_of_leaks(cost) ? heap->playback->selection.from : 0;
	for (uint32_t id = 0; id < heap->sites.count; id++) {
		const struct life *life = &heap_owner(heap, heap_site(heap, id)->owner)->life;
		if (!from || life->end > from)
			return true;
	}
	return false;
}

static void describe(const struct analysis *analysis, enum cost cost, struct profile *profile)
{
	const struct playback *playback = analysis->playback;
	*profile = (struct profile){
		.playback = playback,
		.symbols = &playback->symbols,
		.cost = cost,
		.space = SPACE_COUNT,
		.is_running = playback_has_survivors(playback),
	};
	if (!cost_rows[cost].is_memory) {
		const char *event = catalog_string(playback->catalog, playback->header->cpu_event);
		bool timed = cost_has_waits(cost) || cpu_period_is_time(playback);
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
	profile->is_running |= space_source(profile->space) == SOURCE_KMEM;
	profile->saw_nothing = !saw_allocations(analysis->heap, cost);
}

struct error *profile_of(struct analysis *analysis, enum cost cost, struct profile **profile)
{
	if (analysis->fleet) {
		TRY(merger_finish(analysis->fleet->mergers[cost], &analysis->profiles[cost]));
		*profile = analysis->profiles[cost];
		return NULL;
	}
	TRY_ALLOCATE(analysis->profiles[cost], 1);
	struct profile *created = *profile = analysis->profiles[cost];
	describe(analysis, cost, created);
	if (cost_is_of_leaks(cost))
		TRY(scan_coverage_assess(&created->scans, analysis->heap, true,
					 &created->warnings));
	if (cost == COST_LOST && created->space != SPACE_HEAP)
		return error_create("only blocks of the heap can be lost: leave out --space");
	if (cost == COST_LOST && !profile_has_scan(created))
		return scans_error_of_none(&analysis->heap->scans);

	struct builder builder CLEANUP(builder_deinit) = {
		analysis, created, .groups = { analysis->heap, .profile = created }
	};
	intern_table_init(&builder.keys, sizeof(struct group_key), sizeof(struct group_key));
	TRY(cost_rows[cost].is_memory ? gather_heap(&builder) : builder_gather_samples(&builder));
	intern_table_deinit(&builder.keys);
	round_counts(&builder);
	if (cost_is_of_leaks(cost))
		TRY(find_findings(&builder));
	if (cost == COST_LEAKED && analysis->query.is_to_be_merged)
		TRY(builder_gather_strands(&builder));
	TRY(builder_rank_entries(&builder));
	if (profile_has_scan(created))
		TRY(builder_find_holders(&builder));
	TRY(builder_join_findings(&builder));
	if (cost == COST_LEAKED)
		TRY(list_objects(&builder));

	return profile_add_warnings(analysis, created);
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	vector_deinit(&profile->entries);
	vector_deinit(&profile->verdicts);
	vector_deinit(&profile->waits);
	vector_deinit(&profile->entry_classes);
	vector_deinit(&profile->objects);
	vector_deinit(&profile->threads);
	findings_deinit(&profile->findings);
	findings_deinit(&profile->separate_findings);
	scan_coverage_deinit(&profile->scans);
	holder_tree_deinit(&profile->holders);
	vector_deinit(&profile->unrecorded_losses);
	warnings_deinit(&profile->warnings);
	strands_deinit(&profile->strands);
	shares_deinit(&profile->shares);
	free(profile);
}

struct error *profile_read(struct analysis *analysis, enum cost cost, struct profile **profile)
{
	TRY(analysis_want(analysis, cost));
	TRY(analysis_run(analysis));
	return profile_of(analysis, cost, profile);
}

uint64_t profile_margin(const struct profile *profile, double variance, uint64_t count)
{
	if (!cost_rows[profile->cost].is_memory)
		return margin_of_error(variance,
				       profile->variance / (double)MAX(profile->sampled_value, 1));
	return margin_of_error(variance,
			       profile->unit == UNIT_BYTES
				       ? (double)profile->playback->header->sample_interval
				       : variance / (double)MAX(count, 1) + 1);
}

struct unit_text profile_format(const struct profile *profile, uint64_t value)
{
	if (profile->unit == UNIT_BYTES)
		return format_size(value);
	return profile->unit == UNIT_NANOSECONDS ? format_duration(value) : format_count(value);
}

bool findings_are_too_short(const struct profile *profile)
{
	uint64_t bytes = 0;
	VECTOR_FOR_EACH(finding, &profile->findings)
		bytes += finding->verdict.reason == REASON_TOO_SHORT ? finding->bytes : 0;
	return bytes > profile->value / 2;
}
