/* Holds all threads of a process for a moment, much as SIGSTOP and SIGCONT would. */
#pragma once

#include <signal.h>

#include "recorder/targets/ptrace/waits.h"

struct frozen_thread {
	uint32_t tid;
	uint32_t pid;
	enum { THREAD_SEIZED, THREAD_STOPPED, THREAD_RELEASED } state;
	enum stop_kind stop; /* once it has stopped */
	struct registers registers;
	struct cut_wait wait;
};

struct freeze {
	struct tracer *tracer;
	VECTOR(struct frozen_thread) threads; /* all have stopped, unless freeze_init has failed */
	struct sigaction on_suspension; /* what SIGTSTP did before */
	bool puts_off_suspension;
	bool hurries;
	bool were_seized; /* by the caller, who also resumes them */
};

/*
 * `held` is 0, or the process's only thread, which is seized and settled and stays the caller's to
 * release. The error number is ESRCH if the process has gone, and EAGAIN if a later try may work.
 * Call freeze_deinit in any case.
 */
MUST_CHECK struct error *freeze_init(struct freeze *freeze, struct tracer *tracer, uint32_t pid,
				     uint32_t held);

/* The same for a process whose threads tracee_seize_for_life has seized. Some may be exiting. */
MUST_CHECK struct error *freeze_init_seized(struct freeze *freeze, struct tracer *tracer,
					    uint32_t pid);

/*
 * Lets each thread for which `is_ill_placed` is true run for a moment while the others stay
 * stopped, until there is none or the deadline has come. Threads may begin and end meanwhile.
 */
MUST_CHECK struct error *freeze_nudge(struct freeze *freeze,
				      bool (*is_ill_placed)(void *, const struct frozen_thread *),
				      void *context, uint64_t deadline);

/* Lets the threads go on. */
void freeze_deinit(struct freeze *freeze);

struct code_move {
	uint64_t from;
	uint64_t to;
};

/*
 * Makes each thread that would go on at a `from` go on at its `to`: now, or on its return from a
 * signal handler. `main_stack_top` bounds the search for signal frames on that stack.
 */
MUST_CHECK struct error *freeze_move_threads(struct freeze *freeze, int memory,
					     const struct code_move *moves, size_t count,
					     uint64_t main_stack_top);
