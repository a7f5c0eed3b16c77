/*
 * Stops a process at its end, where no agent is there to do that.
 *
 * Uprobes cannot hold a thread, so the recorder stays the tracer of such a process, and passes its
 * signals on. The threads' stops are never consumed, so they go on by themselves if it dies.
 */
#pragma once

#include "recorder/targets/ptrace/tracee.h"

/* Start with `{ tracer, pid }`. */
struct exit_guard {
	struct tracer *tracer;
	uint32_t pid;
	tid_vector tids; /* the seized threads; empty until it is set up, and once they have gone */
	uint64_t next_try; /* at setting it up */
	bool has_end; /* a thread has stopped because the process ends */
};

/* Lets go of the threads. */
void exit_guard_deinit(struct exit_guard *guard);

/*
 * Seizes the threads. With `is_held`, the only one is seized and stopped already. It keeps none of
 * a process that another tracer has, or that needs ptrace itself, and may be called in each round.
 */
MUST_CHECK struct error *exit_guard_set_up(struct exit_guard *guard, bool is_held);

/* Takes on the threads whose start it has missed, as it does while the process is frozen. */
MUST_CHECK struct error *exit_guard_review(struct exit_guard *guard);

/* Resumes the threads that have stopped, but with `holds_end` not those that end the process. */
MUST_CHECK struct error *exit_guard_update(struct exit_guard *guard, bool holds_end);

/* False if no tracee or child of the recorder has anything to report. */
bool exit_guards_have_news(void);
