/* Starts the command of --on-file. */
#pragma once

#include <sys/resource.h>

#include "recorder/pipeline/series.h"

struct file_command {
	const char *text;
	rlim_t open_files; /* the limit that the recorder was started with */
};

/*
 * The command leads a session of its own. The calling thread loses its ambient capabilities and any
 * real-time priority, which the command would inherit.
 */
MUST_CHECK struct error *file_command_start(const struct file_command *command,
					    const struct series *series, uint64_t number,
					    const struct stored_trace *trace, pid_t *pid);
