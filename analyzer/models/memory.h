/*
 * The memory model: what the selected processes' RSS is made of, and which part of it changed.
 *
 *	memory_model_create, playback_run, and then memory_summarize or memory_explain
 *
 * It sets the recorder's readings of /proc against the heap model, which it watches.
 */
#pragma once

#include "analyzer/models/analysis.h"
#include "analyzer/playback/coverage.h"

enum memory_part {
	PART_HEAP_LIVE,
	PART_HEAP_OVERHEAD,
	PART_STACKS,
	PART_ANONYMOUS,
	PART_FILE,
	PART_SHARED,
	PART_UNKNOWN,
	PART_COUNT,
};

/* The memory of some processes at one moment. The parts add up to the RSS. */
struct memory_total {
	uint64_t rss;
	uint64_t parts[PART_COUNT];
	uint64_t processes;
};

struct memory_summary {
	struct memory_total start;
	struct memory_total end; /* without processes if the trace has no figure */
	bool has_change; /* false for a census, which is one moment, and within a gap */
	bool is_in_gap; /* all of the window is missing from the trace */
	bool is_divided; /* some process had a reading, and not just an RSS */
	uint64_t measured_at; /* the time of the oldest figure in `end` */
	uint64_t change_from; /* the time of the latest in `start`, or the window's start */
	uint64_t running_threads;
	uint64_t sample_interval; /* of the heap, or 0 */
};

/* The blocks that pin heap overhead, or the mappings that hold the memory of another part. */
struct memory_site {
	uint32_t part;
	uint32_t call;
	/* Not part of the site's identity: */
	uint64_t bytes; /* of the part */
	uint64_t start_bytes; /* not known of pins */
	uint64_t count; /* of blocks or mappings */
	uint64_t size; /* of those */
};

/* A zeroed one is empty. */
struct memory_explanation {
	VECTOR(struct memory_site) sites; /* by part, and then the largest first */
	uint64_t ended_threads; /* at least so many recorded stacks belong to no running thread */
	bool is_complete; /* next to nothing is left for an unseen allocator to hold */
	bool is_past_known; /* scans have walked the heap of each process that has a past */
	struct warnings warnings;
};

struct memory_model;

/*
 * Call it before the trace is played. Unless the analysis is of the user heap, the model stays
 * without figures. It must be destroyed before the analysis.
 */
MUST_CHECK struct error *memory_model_create(struct analysis *analysis,
					     struct memory_model **model);
void memory_model_destroy(struct memory_model *model);
DEFINE_AUTO(struct memory_model, memory_model_destroy)

/* Pins take a sort of the live blocks, so they are left out unless this is called first. */
void memory_model_want_pins(struct memory_model *model);

/* The rest is for after the trace has been played. */
struct memory_summary memory_summarize(const struct memory_model *model);

/* By how many bytes each part moved the way that the RSS did, or against it. */
void memory_measure_movements(const struct memory_summary *summary, uint64_t *moved,
			      uint64_t *against);

/* How far sampling may have taken this estimate of live bytes from the truth. */
uint64_t memory_sampling_margin(const struct memory_summary *summary, uint64_t live);

/* Names the sites, and adds the warnings that are the model's own. */
MUST_CHECK struct error *memory_explain(const struct memory_model *model,
					struct memory_explanation *explanation);
void memory_explanation_deinit(struct memory_explanation *explanation);

/* Adds the warnings on the trace that the explanation has not made untrue. */
MUST_CHECK struct error *memory_assess_coverage(const struct playback *playback,
						struct memory_explanation *explanation,
						struct coverage *coverage);

/* No trace can make this overflow, since the model caps every figure. */
static inline int64_t memory_change(const struct memory_summary *summary, enum memory_part part)
{
	return (int64_t)(summary->end.parts[part] - summary->start.parts[part]);
}
