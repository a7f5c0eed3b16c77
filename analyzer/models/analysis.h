/*
 * A trace together with the models that some costs need:
 *
 *	analysis_create, analysis_want for each cost, playback_run, profile_create for each cost
 *
 * Other consumers can join the same pass through `playback`.
 */
#pragma once

#include "analyzer/models/cost.h"
#include "analyzer/models/cpu.h"
#include "analyzer/models/heap.h"
#include "analyzer/models/suppressions.h"

struct analysis {
	struct playback *playback;
	struct heap *heap; /* of playback_space; NULL unless wanted */
	struct cpu_model cpu;
	bool has_cpu;
	struct suppressions suppressions;
};

MUST_CHECK struct error *analysis_create(const struct options *options, const char *path,
					 struct analysis **analysis);
void analysis_destroy(struct analysis *analysis);
DEFINE_AUTO(struct analysis, analysis_destroy)

/* That of --of; else cpu if it was recorded and no option is about memory; else leaked. */
enum cost analysis_default_cost(const struct analysis *analysis);

/* Whether the trace was recorded with what this cost needs. */
bool analysis_offers(const struct analysis *analysis, enum cost cost);

/* Fails, naming the option to record with, unless the trace offers the cost. */
MUST_CHECK struct error *analysis_want(struct analysis *analysis, enum cost cost);

/* Wants that one cost and plays the trace. */
MUST_CHECK struct error *analysis_run(struct analysis *analysis, enum cost cost);
