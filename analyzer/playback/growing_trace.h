/*
 * The bytes of a recording that goes on: of a growing file, of a pipe, of the files of --rotate one
 * after another, or of a flight recorder's parts.
 */
#pragma once

#include "analyzer/playback/playback.h"

struct growing_trace {
	const char *name; /* for messages */
	bool has_ended; /* no more bytes will come */

	/* The rest is private. */
	text_list paths; /* those that were given, in the order of their numbers */
	size_t paths_opened;
	char *path; /* of the open file */
	int descriptor;
	bool is_stream;
	int polls_for_header;
	char *series; /* what the paths of numbered files start with, or NULL */
	uint64_t number; /* of the open file */
};

/*
 * A single path may also be a flight recorder's folder, or what was given to -o with --keep or
 * --rotate. It may take a moment to appear. The trace lasts until the process exits.
 */
MUST_CHECK struct error *growing_trace_init(struct growing_trace *trace, const text_list *paths);

/*
 * Never waits: *size comes in as the room, and is 0 if there is nothing for now. `playback` is what
 * reads these bytes, or NULL until it has the header.
 */
MUST_CHECK struct error *growing_trace_read(struct growing_trace *trace,
					    const struct playback *playback, void *bytes,
					    size_t *size);

/* Returns when there may be more, and at the latest after a moment. */
void growing_trace_wait(const struct growing_trace *trace);
