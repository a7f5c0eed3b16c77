#include "analyzer/models/analysis.h"

#include "analyzer/models/merger.h"

static struct error *create(const struct recording_list *recordings,
			    const struct playback_input *input, const struct memory_query *query,
			    struct analysis **analysis)
{
	struct analysis *created AUTO(analysis_destroy) = NULL;
	TRY_ALLOCATE(created, 1);
	VECTOR_FOR_EACH(file, &query->suppression_files)
		TRY(suppressions_load(&created->suppressions, *file));
	TRY(recordings ? fleet_create(recordings, input, &created->fleet)
		       : playback_create(input, &created->playback));
	if (created->fleet)
		created->playback = &created->fleet->playback;
	unsigned recorded = created->playback->header->sources & (SOURCE_HEAP | SOURCE_KMEM);
	created->query = *query;
	created->space = query->space;
	if (query->space == SPACE_COUNT)
		created->space = recorded == SOURCE_KMEM ? SPACE_SLAB : SPACE_HEAP;
	created->suppressions.uses_defaults =
		!query->shows_runtime_blocks && created->space == SPACE_HEAP;
	*analysis = TAKE(created);
	return NULL;
}

struct error *analysis_create(const struct playback_input *input, const struct memory_query *query,
			      struct analysis **analysis)
{
	return create(NULL, input, query, analysis);
}

struct error *analysis_create_merged(const struct recording_list *recordings,
				     const struct playback_input *input,
				     const struct memory_query *query, struct analysis **analysis)
{
	return create(recordings, input, query, analysis);
}

void analysis_destroy(struct analysis *analysis)
{
	if (!analysis)
		return;
	heap_destroy(analysis->heap);
	for (int cost = 0; cost < COST_COUNT; cost++) {
		weighted_stacks_deinit(&analysis->stacks[cost]);
		profile_destroy(analysis->profiles[cost]);
	}
	runtime_blocks_deinit(&analysis->runtime_blocks);
	suppressions_deinit(&analysis->suppressions);
	playback_destroy(analysis->fleet ? NULL : analysis->playback);
	fleet_destroy(analysis->fleet);
	free(analysis);
}

unsigned analysis_source(const struct analysis *analysis, enum cost cost)
{
	return cost_rows[cost].is_memory ? space_source(analysis->space) : cost_rows[cost].sources;
}

bool analysis_offers(const struct analysis *analysis, enum cost cost)
{
	const struct playback *playback = analysis->playback;
	if (analysis->fleet)
		return fleet_has_sources(analysis->fleet, analysis_source(analysis, cost));
	return !(analysis_source(analysis, cost) & ~playback->header->sources) &&
	       (cost != COST_WALL || cpu_period_is_time(playback));
}

struct error *analysis_want(struct analysis *analysis, enum cost cost)
{
	const struct cost_row *row = &cost_rows[cost];
	struct playback *playback = analysis->playback;
	TRY(playback_require(playback, analysis_source(analysis, cost)));
	struct fleet *fleet = analysis->fleet;
	if (fleet)
		return fleet->mergers[cost] ? NULL
					    : merger_create(fleet, cost, &fleet->mergers[cost]);
	if (!analysis_offers(analysis, cost))
		return error_create("the CPU samples of %s count %s, which is no time: record with "
				    "--cpu-event cpu-clock",
				    playback->name,
				    catalog_string(playback->catalog, playback->header->cpu_event));
	if (!row->is_memory)
		return analysis->stacks[cost].playback
			       ? NULL
			       : weighted_stacks_init(&analysis->stacks[cost], playback,
						      row->sources);

	if (row->heap_features & HEAP_LEAKS && !analysis->runtime_blocks.playback)
		TRY(runtime_blocks_init(&analysis->runtime_blocks, playback));
	if (!analysis->heap) {
		TRY(heap_create(playback, analysis->space, &analysis->heap));
		TRY(playback_add_window_consumer(playback, heap_consume, analysis->heap, 0));
		analysis->heap->older_than = analysis->query.older_than;
		analysis->heap->features = analysis->query.lists_objects ? HEAP_OBJECTS : 0;
	}
	analysis->heap->features |= row->heap_features;
	if (row->cumulative || cost_is_of_leaks(cost))
		playback->outside_kinds |= HEAP_PAST_KINDS;
	return NULL;
}

struct error *analysis_run(struct analysis *analysis)
{
	return analysis->fleet ? fleet_run(analysis) : playback_run(analysis->playback);
}
