#include "analyzer/models/analysis.h"

struct error *analysis_create(const struct options *options, const char *path,
			      struct analysis **analysis)
{
	struct analysis *created AUTO(analysis_destroy) = NULL;
	TRY_ALLOCATE(created, 1);
	VECTOR_FOR_EACH(file, &options->suppressions)
		TRY(suppressions_load(&created->suppressions, *file));
	TRY(playback_create(options, path, &created->playback));
	cpu_model_init(&created->cpu, created->playback);
	*analysis = TAKE(created);
	return NULL;
}

void analysis_destroy(struct analysis *analysis)
{
	if (!analysis)
		return;
	heap_destroy(analysis->heap);
	cpu_model_deinit(&analysis->cpu);
	suppressions_deinit(&analysis->suppressions);
	playback_destroy(analysis->playback);
	free(analysis);
}

static enum source source_of(const struct analysis *analysis, enum cost cost)
{
	return cost == COST_CPU ? SOURCE_CPU : space_source(playback_space(analysis->playback));
}

bool analysis_offers(const struct analysis *analysis, enum cost cost)
{
	return analysis->playback->header->sources & source_of(analysis, cost);
}

enum cost analysis_default_cost(const struct analysis *analysis)
{
	const struct options *options = analysis->playback->options;
	if (option_given(options, OPTION_OF))
		return options->of;
	bool about_memory = options->given &
			    (TAKES(SPACE) | TAKES(SUPPRESSIONS) | TAKES(NO_BUILTIN_SUPPRESSIONS));
	return analysis_offers(analysis, COST_CPU) && !about_memory ? COST_CPU : COST_LEAKED;
}

struct error *analysis_want(struct analysis *analysis, enum cost cost)
{
	struct playback *playback = analysis->playback;
	TRY(playback_require(playback, source_of(analysis, cost)));
	if (cost == COST_CPU) {
		if (analysis->has_cpu)
			return NULL;
		analysis->has_cpu = true;
		return playback_add_consumer(
			playback, (struct consumer){ cpu_model_consume, &analysis->cpu });
	}

	if (!analysis->heap) {
		TRY(heap_create(playback, playback_space(playback), 0, &analysis->heap));
		TRY(playback_add_consumer(playback,
					  (struct consumer){ heap_consume, analysis->heap }));
	}
	if (cost == COST_TEMPORARY)
		analysis->heap->features |= HEAP_TEMPORARY;
	if (cost == COST_LEAKED)
		analysis->heap->features |= HEAP_TRENDS;
	if (cost == COST_LEAKED && option_given(playback->options, OPTION_OBJECTS))
		analysis->heap->features |= HEAP_OBJECTS;
	return NULL;
}

struct error *analysis_run(struct analysis *analysis, enum cost cost)
{
	TRY(analysis_want(analysis, cost));
	return playback_run(analysis->playback);
}
