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
};

/* Lets go of the threads. */
void exit_guard_deinit(struct exit_guard *guard);

/*
 * Seizes the threads. With `is_held`, the only one is seized and stopped already. If that fails, as
 * it does while another tracer has the process, no thread is kept.
 */
MUST_CHECK struct error *exit_guard_set_up(struct exit_guard *guard, bool is_held);

/* Takes on the threads whose start it has missed, as it does while the process is frozen. */
MUST_CHECK struct error *exit_guard_review(struct exit_guard *guard);

/*
 * Resumes the threads that have stopped. If one has stopped because the process ends, it stays so
 * and *ends is set, unless `ends` is NULL.
 */
MUST_CHECK struct error *exit_guard_update(struct exit_guard *guard, bool *ends);

/* False if no tracee or child of the recorder has anything to report. */
bool exit_guards_have_news(void);
