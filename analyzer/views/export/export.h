/* Formats that other programs read. A new one is a file here and a row in commands/export.c. */
#pragma once

#include "analyzer/emit/output_folder.h"
#include "analyzer/models/timeline.h"

enum csv_table { CSV_EVENTS, CSV_STACKS };

/* Each format plays the trace itself, and reads only the members that make sense for it. */
struct export_job {
	struct analysis *analysis;
	enum cost cost;
	bool only_that_cost; /* else also the others that the trace offers */
	struct timeline_query timeline;
	enum csv_table table;
	struct output *output; /* not open yet */
	/* Only for Parquet: */
	struct output_folder *folder; /* open */
	bool wants_events;
	struct warnings *warnings; /* empty; the caller says them */
};

/* For the formats that list events. */
static inline bool export_has_event(const struct export_job *job, const struct event *event)
{
	return playback_includes(job->analysis->playback, event) &&
	       (!job->only_that_cost ||
		event_kinds[event->kind].source & cost_rows[job->cost].sources);
}

typedef struct error *exporter(const struct export_job *job);
exporter export_pprof;
exporter export_speedscope;
exporter export_perfetto;
exporter export_csv;
exporter export_parquet;
