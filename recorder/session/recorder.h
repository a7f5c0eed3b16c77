/* One run of reel-record: its parts, set up in setup.c, begun by begin.c, driven by loop.c. */
#pragma once

#include "recorder/kernel/transport.h"
#include "recorder/pipeline/output.h"
#include "recorder/session/sources.h"

struct recorder {
	struct recording recording;
	struct sources sources;
	struct transport *transport; /* NULL unless a source uses BPF */
	struct output *output;
	struct inheritance inheritance;
	int signals;
};

/* Gets everything ready that needs no target. After a failure, deinit is still to be called. */
MUST_CHECK struct error *recorder_init(struct recorder *recorder,
				       const struct record_config *config,
				       void (*on_warning)(const char *text));

/* Part of that: whether the processes that the options name can be traced. */
MUST_CHECK struct error *recorder_check_targets(const struct record_config *config);

/* Starts the command or attaches to the processes, and begins the trace. */
MUST_CHECK struct error *recorder_begin(struct recorder *recorder);

/* Records until something ends the recording, and finishes the trace. */
MUST_CHECK struct error *recorder_run(struct recorder *recorder);

/* Removes every probe and program. The command, and the descriptor for signals, are left. */
void recorder_deinit(struct recorder *recorder);
