/*
 * Where ordered events go: through the trace writer and a queue into the output file, or into one
 * file after another with --rotate and --keep. Each of those starts with a checkpoint.
 */
#pragma once

#include "format/live/checkpointer.h"
#include "recorder/pipeline/archive.h"
#include "recorder/pipeline/series.h"

struct output;

/* Finds out whether the file can be written, and changes nothing that is there. Finished files go
 * to `archive`, which is NULL unless the recorder is unattended. */
MUST_CHECK struct error *output_create(const struct output_config *config,
				       const struct trace_header *header, struct catalog *catalog,
				       struct archive *archive, struct output **output);
void output_destroy(struct output *output);

/* Puts the file in its place and writes the header. */
MUST_CHECK struct error *output_begin(struct output *output);

/* The order's consumer. Times here and below count from the recording's start. */
MUST_CHECK struct error *output_take(void *output, const struct event *events, size_t count);

/* Every event up to `time` has been taken. Writes a chunk if one is due. */
MUST_CHECK struct error *output_advance(struct output *output, uint64_t time);

/*
 * With --keep or --rotate: once the events up to `time` are in, dumps what is kept, or
 * starts the next file. A dump's end record has the reason, which must stay valid.
 */
MUST_CHECK struct error *output_request_file(struct output *output, uint64_t time,
					     const char *reason);

/* Whether an earlier request still waits for its turn. */
bool output_has_requests(const struct output *output);

/* Sweeps the catalog of all that neither the marks nor the output itself need. */
MUST_CHECK struct error *output_sweep(struct output *output, struct catalog_marks *marks);

/* The blocks that are live after the events taken so far, or NULL if they are not followed. */
const struct checkpointer *output_live_blocks(const struct output *output);

/* Whether --max-size has ended the trace. Events are dropped from then on. */
bool output_is_full(const struct output *output);

/* Whether so much is unwritten that more events would have to wait. */
bool output_is_backed_up(const struct output *output);
#define OUTPUT_FULL_REASON "--max-size was reached"

MUST_CHECK struct error *output_finish(struct output *output, uint64_t time, const char *reason);

struct output_totals {
	uint64_t events;
	uint64_t bytes; /* with --keep, those that are kept */
};

struct output_totals output_totals(const struct output *output);

/* After the finish: what was written where, as in "12 events (1 KiB) to trace.reel". */
struct path_text output_summary(const struct output *output);

/* What to give reel to read all of it, quoted for a shell. */
struct path_text output_pattern(const struct output *output);
