/*
 * Threads that the recorder has seized with ptrace.
 *
 * Stops are looked at and never consumed. A signal that a thread has stopped for is therefore still
 * delivered if the recorder dies.
 */
#pragma once

#include "recorder/system/procfs.h"

enum stop_kind {
	STOP_NONE, /* it runs, or sleeps in the kernel */
	STOP_GONE,
	STOP_RENAMED, /* no tracee has that id, as when an exec has given it the process's */
	STOP_INTERRUPTED,
	STOP_BY_JOB_CONTROL,
	STOP_FOR_SIGNAL,
	STOP_IN_SYSTEM_CALL,
	STOP_AFTER_EXEC,
	/* Only tracee_seize_for_life leads to these: */
	STOP_AFTER_CLONE,
	STOP_BEFORE_EXIT,
};

struct stop {
	enum stop_kind kind;
	int signal; /* to pass on when it is resumed, or 0 */
};

struct straggler {
	uint32_t tid;
	uint32_t pid; /* which becomes its id if it execs */
};

/* What the recorder has to remember as a tracer. */
struct tracer {
	const int *command; /* the pid that the launcher waits for, and whose end is left to it */
	/* These are seized, and to be let go at their next stop. */
	VECTOR(struct straggler) stragglers;
};

void tracer_deinit(struct tracer *tracer);

/* Lets go of the stragglers that have stopped. */
void tracer_update(struct tracer *tracer);

/* If the thread is a straggler, it stays seized and is the caller's again. */
bool tracer_keep(struct tracer *tracer, uint32_t tid);

/* Sleeps until some tracee may have changed, or until the deadline, and for 10 ms at most. */
void tracer_wait(uint64_t deadline);

/* Returns 0 or an errno value. The thread runs on, and will stop after an exec. */
int tracee_seize(uint32_t tid);

/*
 * The thread will also stop before it exits, and the threads that it starts are seized too. With
 * `is_held` it is seized and stopped already, and is resumed.
 */
int tracee_seize_for_life(uint32_t tid, bool is_held);

/* It does not wait. A thread that has ended is reaped, so that its parent learns of it. */
struct stop tracee_look(const struct tracer *tracer, uint32_t tid);

/* Ends a stop by PTRACE_CONT, PTRACE_SYSCALL or PTRACE_DETACH. False if the thread has gone. */
bool tracee_resume(uint32_t tid, int request, struct stop stop);

/* Resumes a thread in such a way that it stops again before it runs any of its own code. */
void tracee_settle(uint32_t tid, struct stop stop);

static inline bool stop_is_end(struct stop stop)
{
	return stop.kind == STOP_GONE || stop.kind == STOP_RENAMED;
}

/* Whether it has stopped between two of its instructions, where its registers may be changed. */
static inline bool stop_is_settled(struct stop stop)
{
	return stop.kind == STOP_INTERRUPTED || stop.kind == STOP_BY_JOB_CONTROL;
}

/* Lets go of the thread now if it has stopped, and else as soon as it has. */
void tracee_release(struct tracer *tracer, uint32_t tid, uint32_t pid);
