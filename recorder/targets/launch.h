/*
 * Starts the command, and holds it after its libraries are mapped and before any of them has run.
 *
 * The hold is a ptrace stop at a system call. Nothing in the command is changed, so it runs on
 * unharmed if the recorder dies at any point.
 */
#pragma once

#include <stdint.h>
#include <sys/resource.h>

#include "recorder/system/signals.h"

enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127, STATUS_OWN_FAILURE = 125 };

/* What the command inherits, as it was before the recorder changed it for itself. */
struct inheritance {
	struct signal_handling signals;
	struct rlimit open_files;
	struct rlimit locked_memory; /* libbpf lifts it where maps count against it */
};

struct launch_request {
	char *const *command;
	const char *user; /* or NULL */
	const struct inheritance *inheritance;
	/* Runs in the child, just before the exec. It returns 0 or an errno value. */
	int (*prepare)(void *context);
	void *context;
};

enum launch_state {
	LAUNCH_NONE,
	LAUNCH_WAITING, /* forked, and waiting for launch_start */
	LAUNCH_FOLLOWED, /* running under ptrace, on its way to the next hold */
	LAUNCH_HELD,
	LAUNCH_RELEASED,
	LAUNCH_ENDED,
};

struct launch {
	enum launch_state state;
	const char *name;
	pid_t pid; /* 0 once it has long ended */
	int channel; /* the go-ahead goes out through it, and the errno of a failure comes back */
	bool in_loader;
	bool could_not_run;
	int status; /* from wait, once it has ended */
};

/* Forks. Should the recorder fail or die before launch_start, the command never runs. */
MUST_CHECK struct error *launch_fork(struct launch *launch, const struct launch_request *request);

/*
 * Lets the child exec, and waits for that. With `hold`, and where ptrace is allowed, it then comes
 * to LAUNCH_HELD. If the command cannot run, it has ended with the status that a shell would give.
 */
MUST_CHECK struct error *launch_start(struct launch *launch, bool hold);

/* Waits until the command is no longer on its way to a hold. UINT64_MAX is no deadline. */
void launch_wait_for_hold(struct launch *launch, uint64_t deadline);

/* Deals with what has happened to the command. It does not wait. */
void launch_update(struct launch *launch);

/* Whether the command now runs a program such as env, which only leads to another. */
bool launch_is_in_wrapper(const struct launch *launch);

/* Ends a hold, unless a source has taken it over. A wrapper is followed on, to be held again in the
 * program it runs. */
void launch_resume(struct launch *launch);

/* Detaches from the command, which is never held again. */
void launch_release(struct launch *launch);

/* After a failed start: ends the command if none of its own code has run yet. */
void launch_abandon(struct launch *launch);

/* As a shell reports it. */
int launch_exit_status(const struct launch *launch);

/* The dynamic loader gives up with this status, as when a library is missing. */
static inline bool launch_ended_as_loader_does(const struct launch *launch)
{
	return launch->state == LAUNCH_ENDED && launch_exit_status(launch) == STATUS_NOT_FOUND;
}

static inline bool launch_is_traced(const struct launch *launch)
{
	return launch->state == LAUNCH_FOLLOWED || launch->state == LAUNCH_HELD;
}
