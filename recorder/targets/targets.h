/*
 * The targets of a recording: the command or the chosen processes, and what reports their changes.
 *
 * Forks, execs, mappings of code and exits reach `processes` through exactly one feed. If any
 * source uses BPF, that is the watcher, which reads them from perf. Otherwise there is no watcher,
 * and the heap's agent reports them from inside each process.
 */
#pragma once

#include "recorder/kernel/core.h"
#include "recorder/targets/config.h"
#include "recorder/targets/launch.h"
#include "recorder/targets/newcomers.h"
#include "recorder/targets/survivors.h"
#include "recorder/targets/watcher.h"

struct targets {
	const struct target_config *config;
	struct pipeline *pipeline;
	struct processes processes;
	struct launch launch; /* in LAUNCH_NONE unless the target is a command */
	struct survivors survivors; /* of the command */
	struct newcomers newcomers; /* of followed units */
	struct map left_out; /* the pids of the descendants that ran already, and were not chosen */
	/* Both are NULL before targets_watch: */
	const struct core *core;
	struct watcher *watcher;
	bool watches_only_fallbacks; /* the agent is the feed, and the watcher came for uprobes */
	bool are_set_up; /* the trace has begun, so a part that fails now only leaves a warning */
	bool warned_of_unlisted;
};

/* Leaves `launch` as it is, since the command may run on. */
void targets_deinit(struct targets *targets);

/* Finds out whether the chosen processes can be traced, and touches none of them. */
MUST_CHECK struct error *targets_check(const struct target_config *config);

/* Makes the watcher the feed, and has the BPF programs follow the targets too. */
MUST_CHECK struct error *targets_watch(struct targets *targets, const struct core *core,
				       struct poller *poller);

/* Has the watcher, if there is one, report on the process and its descendants. */
MUST_CHECK struct error *targets_watch_process(struct targets *targets, uint32_t pid,
					       bool from_exec);

/* Takes on the targets that run already. Those of -a are adopted later, one by one. */
MUST_CHECK struct error *targets_attach(struct targets *targets);

/* Takes on the processes that have started in followed units, and names them. */
MUST_CHECK struct error *targets_follow_units(struct targets *targets);

/* Forks the command, which then waits for launch_start. */
MUST_CHECK struct error *targets_fork_command(struct targets *targets,
					      const struct launch_request *request);

/* Fills in the status of a process that has exited, where the launcher or BPF knows it. */
void targets_learn_exit_status(const struct targets *targets, struct process *process);

/* The targets' own part in listening to `processes`: survivors, exit statuses and the BPF map. */
MUST_CHECK struct error *targets_notice(struct targets *targets,
					const struct process_change *change);

/* Whether this is the command, and the launcher will stop it before it runs any new code. */
static inline bool targets_will_hold(const struct targets *targets, uint32_t pid)
{
	return launch_is_traced(&targets->launch) && (uint32_t)targets->launch.pid == pid;
}
