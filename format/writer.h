/*
 * Writes a trace as a stream: it only ever appends, so the output can be a pipe.
 *
 * The caller owns the catalog and may add to it at any time. A row is written when an event of the
 * current segment first needs it, and an image's mappings go along with the image. After
 * a failure the writer takes nothing more; what the sink has accepted is a valid, cut trace.
 */
#pragma once

#include "format/catalog_marks.h"
#include "format/header.h"

/* A sink receives the signature, and after that one whole chunk in each call. */
struct trace_sink {
	struct error *(*write)(void *context, const void *bytes, size_t size);
	void *context;
};

struct trace_writer;

/* Writes the signature. The header follows with the first flush or checkpoint. */
MUST_CHECK struct error *trace_writer_create(const struct trace_header *header,
					     const struct catalog *catalog, struct trace_sink sink,
					     struct trace_writer **writer);
void trace_writer_destroy(struct trace_writer *writer);
DEFINE_AUTO(struct trace_writer, trace_writer_destroy)

/* Times are rounded down to the resolution, and raised where they would go backwards. */
MUST_CHECK struct error *trace_writer_add(struct trace_writer *writer, const struct event *events,
					  size_t count);

/*
 * Writes out what was added, and records that the trace reaches `time`. If the segment is then
 * large or old enough, the writer opens a plain one, which has no checkpoint.
 */
MUST_CHECK struct error *trace_writer_flush(struct trace_writer *writer, uint64_t time);

/* Returns the time that the chunks written so far reach. */
uint64_t trace_writer_time(const struct trace_writer *writer);

/*
 * Opens a segment that a reader can start at. `live` has an allocating event, with its original
 * time, for each block that is live at `time`. The writer adds the notes that it has seen so far.
 * As the first call on a writer, this makes a trace that starts at `time`.
 */
MUST_CHECK struct error *trace_writer_checkpoint(struct trace_writer *writer, uint64_t time,
						 const struct event *live, size_t count);

/*
 * Sweeps the writer's catalog, which must be done right after a flush. Beside what is marked, the
 * notes that checkpoints repeat and the stacks of the current segment stay.
 */
MUST_CHECK struct error *trace_writer_sweep(struct trace_writer *writer,
					    struct catalog_marks *marks);

/* Makes checkpoints repeat a note from before this trace's start, as they do those added to it. */
MUST_CHECK struct error *trace_writer_repeat_note(struct trace_writer *writer,
						  const struct event *event);

/* For a copy of a damaged trace: readers will find the chunks between these times missing. */
MUST_CHECK struct error *trace_writer_skip(struct trace_writer *writer, uint64_t from, uint64_t to);

/* Flushes and writes the end record. `reason` says why the recording ended. */
MUST_CHECK struct error *trace_writer_finish(struct trace_writer *writer, uint64_t time,
					     const char *reason);

/*
 * What follows lets a sink spread a recording over files, or keep only its latest part. A file is
 * the signature, consecutive segments of which the first has a checkpoint, and an end record. Its
 * last segment may stop after any flush.
 */

MUST_CHECK struct error *trace_write_signature(struct trace_sink sink);

/*
 * Gives `sink` an end record for the chunks that the writer's own sink has accepted so far, and
 * leaves the writer as it is. It does not flush. It works after a failure, and from within the
 * writer's sink, where the chunk being written does not count yet.
 */
MUST_CHECK struct error *trace_writer_write_end(const struct trace_writer *writer,
						struct trace_sink sink, const char *reason);
