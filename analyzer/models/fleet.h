/*
 * Many recordings as one. Each is analysed by itself, added to the merged profiles, and dropped.
 * The views take those like any profile: they refer to a playback that has the stacks of all
 * recordings, and no events or processes.
 */
#pragma once

#include "analyzer/models/analysis.h"
#include "analyzer/symbols/frame_library.h"
#include "format/recording_list.h"

/* A host or a label, which some recordings have. Both texts are strings of the fleet's catalog. */
struct trait {
	uint32_t key; /* 0 for a host */
	uint32_t value;
};

/* What is kept of a recording. */
struct member {
	const struct recording *recording;
	id_list traits; /* its host, and then its labels */
	uint64_t from;
	uint64_t to;
	uint64_t sample_interval;
	bool is_whole;
};

struct fleet {
	struct playback playback;
	const struct recording_list *list;
	VECTOR(struct member) members; /* the recordings that could be read, in the list's order */
	struct intern_table traits;
	size_t unreadable; /* files and recordings */
	struct warnings warnings; /* on those */
	struct merger *mergers[COST_COUNT]; /* for the costs that are wanted */

	/* The rest is private. */
	struct playback_input input;
	struct catalog catalog;
	struct trace_header header;
	struct trace_status status;
	struct frame_library *library;
	struct map modules; /* for a call_copier */
};

/* The input's paths are not used. The list must outlive the fleet. */
MUST_CHECK struct error *fleet_create(const struct recording_list *list,
				      const struct playback_input *input, struct fleet **fleet);
void fleet_destroy(struct fleet *fleet);
DEFINE_AUTO(struct fleet, fleet_destroy)

/* Whether one of the recordings has all of these sources. */
bool fleet_has_sources(const struct fleet *fleet, unsigned sources);

/*
 * For a caller that takes the recordings one by one: the first is called once, and the second then
 * opens one with the fleet's query and its lines. Warnings on debug files go to the fleet's
 * symbols.
 */
MUST_CHECK struct error *fleet_read_debug_files(struct fleet *fleet);
MUST_CHECK struct error *fleet_open_recording(const struct analysis *merged,
					      const struct recording *recording,
					      struct analysis **analysis);

/* Reads the recordings of the analysis's fleet, and gives them to its mergers. */
MUST_CHECK struct error *fleet_run(struct analysis *analysis);

/* After that, and before its profile is asked for: whether any recording had the cost. */
bool fleet_has_merged(const struct fleet *fleet, enum cost cost);

/* It is empty for a host. */
static inline const char *trait_key(const struct fleet *fleet, uint32_t id)
{
	return catalog_string(&fleet->catalog, ((const struct trait *)fleet->traits.rows)[id].key);
}

/* A recording without a host's name goes by that of its file. */
static inline const char *trait_value(const struct fleet *fleet, uint32_t id)
{
	return catalog_string(&fleet->catalog,
			      ((const struct trait *)fleet->traits.rows)[id].value);
}
