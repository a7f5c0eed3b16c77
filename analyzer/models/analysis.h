/*
 * A trace together with the models that some costs need:
 *
 *	analysis_create, analysis_want for each cost, analysis_run, profile_of each cost
 *
 * All costs of memory, and the timeline, share one heap model. Other consumers can join the same
 * pass through `playback`.
 */
#pragma once

#include "analyzer/models/cost.h"
#include "analyzer/models/heap.h"
#include "analyzer/models/runtime_blocks.h"
#include "analyzer/models/suppressions.h"
#include "analyzer/models/weighted_stacks.h"
#include "format/recording_list.h"

/* Which CPU samples and waits are asked about. A pattern matches a function or a thread's name. */
struct sample_filter {
	text_list focus; /* empty for all */
	text_list ignore;
};

/* Which memory is asked about, and what counts as a leak. */
struct memory_query {
	enum space space; /* SPACE_COUNT for the first of heap and slab that the trace has */
	uint64_t older_than;
	bool lists_objects;
	bool shows_runtime_blocks;
	bool is_to_be_merged; /* profiles then have strands, and no remarks on their sums */
	text_list suppression_files;
	text_list wrappers; /* patterns for more frames that findings pass over */
	struct sample_filter samples; /* for the other costs */
};

struct analysis {
	struct playback *playback;
	struct fleet *fleet; /* if it is of many recordings; the playback is then the fleet's */
	struct memory_query query;
	enum space space;
	struct suppressions suppressions;
	/* These are set up when they are wanted: */
	struct heap *heap;
	struct runtime_blocks runtime_blocks;
	struct weighted_stacks stacks[COST_COUNT];
	struct profile *profiles[COST_COUNT]; /* those that profile_of has made */
};

MUST_CHECK struct error *analysis_create(const struct playback_input *input,
					 const struct memory_query *query,
					 struct analysis **analysis);
/* Only profiles can be had of such a one. */
MUST_CHECK struct error *analysis_create_merged(const struct recording_list *recordings,
						const struct playback_input *input,
						const struct memory_query *query,
						struct analysis **analysis);
void analysis_destroy(struct analysis *analysis);
DEFINE_AUTO(struct analysis, analysis_destroy)

/* What has to be recorded for this cost, and whether it was. */
unsigned analysis_source(const struct analysis *analysis, enum cost cost);
bool analysis_offers(const struct analysis *analysis, enum cost cost);

/* Fails, naming the option to record with, unless the trace offers the cost. */
MUST_CHECK struct error *analysis_want(struct analysis *analysis, enum cost cost);

/* Plays the trace, or each of a fleet's. */
MUST_CHECK struct error *analysis_run(struct analysis *analysis);
