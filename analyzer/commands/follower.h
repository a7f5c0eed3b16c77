/*
 * The process behind --watch, which runs a command on a recording that goes on.
 *
 * Each event is read once. The models can be finished only once, so for each report the follower
 * forks: the copy is told that the trace ends there, finishes the command, and sends what it wrote.
 */
#pragma once

#include "analyzer/commands/command.h"

struct update_header {
	bool is_last;
	bool is_error; /* the text is a message, without a newline */
	int error_number;
	uint64_t wall_clock; /* at the end of what was read, in nanoseconds since 1970; 0 if unknown
			      */
	uint64_t period; /* at least this long passes before the next one */
	uint64_t size; /* of the text that follows */
};

/* Starts the follower, which writes updates to *descriptor until the last. */
MUST_CHECK struct error *follower_start(const struct command *command,
					struct invocation *invocation, pid_t *follower,
					int *descriptor);
