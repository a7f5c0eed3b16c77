/*
 * The flight recorder: the latest parts of a recording, and the traces that are made of them.
 *
 * Each part is a trace that starts with a checkpoint. The parts lie in the folder FILE.parts, where
 * reel reads them as they are while the recorder runs, which claims it, or after it was killed.
 */
#pragma once

#include "format/writer.h"
#include "recorder/pipeline/archive.h"
#include "recorder/pipeline/queue.h"
#include "recorder/pipeline/series.h"

/* How far a file has been written. */
struct extent {
	uint64_t start_time;
	uint64_t size;
	uint64_t contents; /* the bytes after its checkpoint */
};

struct flight;

MUST_CHECK struct error *flight_create(const struct output_config *config,
				       const struct series *series, struct archive *archive,
				       struct flight **flight);

/* Unless flight_finish has succeeded, the parts stay on disk and a message says where. */
void flight_destroy(struct flight *flight);

MUST_CHECK struct error *flight_create_part(struct flight *flight, struct output_file *file);

/* Adds the part that was created last, once its checkpoint is written and it has its name. */
MUST_CHECK struct error *flight_add_part(struct flight *flight, const struct output_file *file,
					 struct extent extent);

/* The latest part has grown, up to a flush at `time`. Removes the parts that are too old. */
void flight_update(struct flight *flight, struct extent extent, uint64_t time);

/*
 * Starts to copy the parts, which must be written out, into the next numbered trace. A failure only
 * gets a warning.
 */
void flight_begin_dump(struct flight *flight, const struct trace_writer *writer,
		       const char *reason);

/* Gives a dump its name once the copying is done, and returns whether another can begin. */
bool flight_end_dump(struct flight *flight, bool wait);

/* Makes FILE of the parts, and removes them. */
MUST_CHECK struct error *flight_finish(struct flight *flight, const struct trace_writer *writer,
				       const char *reason);

/* What the parts hold: for how long, and in how many bytes. */
uint64_t flight_duration(const struct flight *flight);
uint64_t flight_size(const struct flight *flight);
