/* What `reel symbolize` and then `reel cut --redact` would write, in a temporary file. */
#pragma once

#include "analyzer/emit/output.h"
#include "analyzer/playback/playback.h"

#define REDACTED_COPY_NAME "the redacted trace"

struct temporary_trace {
	struct output output;
	char name[200]; /* for messages */
	char link[32];
	const char *path; /* points at `link` */
};

void temporary_trace_deinit(struct temporary_trace *trace);

/*
 * Writes the copy, and changes `input` to read that instead. Nothing is looked up for the copy,
 * since that would bring folders back. `warnings` gets those of the lookup for the original.
 */
MUST_CHECK struct error *redacted_copy_init(struct temporary_trace *copy,
					    struct playback_input *input,
					    struct warnings *warnings);
