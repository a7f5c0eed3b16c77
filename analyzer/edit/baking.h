/*
 * Copies a trace with files, lines and inlined frames in it. Frames are looked up quickly only all
 * at once, and a trace defines its frames as it goes. So the trace is read twice: first for its
 * frames, then to be written anew.
 */
#pragma once

#include "analyzer/playback/playback.h"
#include "format/writer.h"

struct baked {
	uint64_t frames; /* of code */
	uint64_t frames_with_lines;
	struct trace_status status; /* of the second reading */
};

/* Runs the playback, which must have been made with `read_twice`. */
MUST_CHECK struct error *bake_trace(struct playback *playback, struct trace_sink sink,
				    struct baked *baked);
