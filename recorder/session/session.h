/*
 * One run of the recorder, which owns all of its parts and connects them.
 *
 * A recording is init, prepare, start_targets, run and deinit. A trial is init, try and deinit.
 */
#pragma once

#include "recorder/kernel/transport.h"
#include "recorder/pipeline/output.h"
#include "recorder/session/source_set.h"

struct session {
	const struct record_config *config;
	struct source_set sources;
	struct targets targets;
	struct pipeline pipeline;
	struct output *output;
	struct archive *archive; /* or NULL */
	struct kernel_names kernel_names;
	/* Both are NULL unless a source uses BPF: */
	struct core *core;
	struct transport *transport;
	struct poller poller;
	struct inheritance inheritance;
	int signals;
	const char *end_reason; /* set by session_run */
};

/* Picks the sources and takes over the signals. After a failure, deinit is still to be called. */
MUST_CHECK struct error *session_init(struct session *session, const struct record_config *config);

/* Finds out whether the sources would work here. It attaches to nothing but the recorder itself. */
MUST_CHECK struct error *session_try(struct session *session);

/* Does all that can fail before a target is touched: opens the output, and loads the programs. */
MUST_CHECK struct error *session_prepare(struct session *session);

/* Starts the command or attaches to the processes, and begins the trace. */
MUST_CHECK struct error *session_start_targets(struct session *session);

/* Is called twice a second, with the nanoseconds since the trace began. */
typedef void progress_handler(const struct session *session, uint64_t elapsed);

/* Records until something ends the recording, and finishes the trace. */
MUST_CHECK struct error *session_run(struct session *session, progress_handler *on_progress);

/*
 * Removes every probe and program. The command runs on, and `signals` stays open to wait for it.
 * `archive` works on, and is the caller's to destroy.
 */
void session_deinit(struct session *session);
