/*
 * Reads a trace as a stream, in memory that follows its definitions and not its events.
 *
 * A cut or damaged trace is no error: the reader gives what is intact, goes on at the next whole
 * segment, and says so in its status. What it stepped over shows as an EVENT_GAP.
 */
#pragma once

#include "format/byte_source.h"
#include "format/header.h"
#include "format/reading_plan.h"

struct trace_reader;

/* A batch is valid until the next call of the reader. */
struct event_batch {
	const struct event *events;
	size_t count;
	/*
	 * These are not events but the blocks that were live where reading starts or resumes, in no
	 * order, as allocating events with their original times.
	 */
	bool checkpoint;
	/* A checkpoint begins, perhaps an empty one: all blocks known so far are out of date. */
	bool restart;
	bool redundant; /* with `restart`: it only repeats what the events before it imply */
	bool damage; /* the only event is the gap for what the reader stepped over */
	bool end; /* nothing more follows, and `count` is 0 */
};

/* The status describes what was read so far. */
struct trace_status {
	uint32_t format_version;
	uint64_t start_time; /* above 0 if the file holds only a later part of the recording */
	uint64_t end_time;
	uint64_t blocks_from; /* the time of the checkpoint that the plan has chosen, or 0 */
	/*
	 * The end record was read; if not, the trace is cut short. One file of a series is a trace
	 * of its own, but several stand for the recording, so they need the end record of its last
	 * file.
	 */
	bool ended;
	bool continues; /* the recording goes on in a file that was not given; known at the end */
	uint32_t end_reason; /* string */
	uint64_t damaged_places;
	uint64_t missing_parts; /* those of them that lie between two intact files */
	char first_damage[200]; /* where and what, for a message */
	uint64_t bytes; /* consumed from the input, after unwrapping */
	uint64_t chunks;
	uint64_t segments;
	/* The latest segment's first chunk has this sequence number in every file that holds it. */
	uint64_t segment_sequence;
	uint64_t segment_start; /* its time */
	uint64_t whole_checkpoints; /* checkpoints that were read to their last chunk */
};

/* Reads up to the first header. The descriptor stays the caller's. Messages start with `name`. */
MUST_CHECK struct error *trace_reader_create(int descriptor, const char *name,
					     struct trace_reader **reader);

/*
 * Does the same for the files of one recording, in any order; they may overlap. "-" is standard
 * input, and a folder is a flight recorder's. Either call takes files that are wrapped in gzip or
 * zstd, or joined with cat.
 */
MUST_CHECK struct error *trace_reader_open(const char *const *paths, size_t count,
					   struct trace_reader **reader);

/* And for a stream that a function supplies. The source must outlive the reader. */
MUST_CHECK struct error *trace_reader_follow(const struct byte_source *source,
					     struct trace_reader **reader);
void trace_reader_destroy(struct trace_reader *reader);
DEFINE_AUTO(struct trace_reader, trace_reader_destroy)

/* Without this call, which comes before the first batch, the caller's thread decodes everything. */
MUST_CHECK struct error *trace_reader_set_plan(struct trace_reader *reader,
					       struct reading_plan plan);

/* Makes the reader give redundant checkpoints too, which it otherwise steps over. */
void trace_reader_give_every_checkpoint(struct trace_reader *reader);

/* Times never go backwards, and every id is in the catalog. */
MUST_CHECK struct error *trace_reader_next(struct trace_reader *reader, struct event_batch *batch);

const struct trace_header *trace_reader_header(const struct trace_reader *reader);
const struct trace_status *trace_reader_status(const struct trace_reader *reader);

/* The catalog grows as reading goes on. The caller may add to it. */
struct catalog *trace_reader_catalog(struct trace_reader *reader);

static inline bool trace_is_whole(const struct trace_status *status)
{
	return status->ended && !status->damaged_places;
}
