/* Begins a recording: starts the command, or attaches to the processes. */
#include <errno.h>

#include "common/units.h"
#include "recorder/session/describe.h"
#include "recorder/session/recorder.h"
#include "recorder/system/clock.h"
#include "recorder/system/signals.h"
#include "recorder/targets/commands.h"
#include "recorder/targets/scope.h"

/* Finds the process that a pid or a thread's id stands for, and whether it can be traced. */
static struct error *check_target(uint32_t id, uint32_t *pid)
{
	uint64_t group;
	tid_vector tids CLEANUP(vector_deinit) = { 0 };
	if (!procfs_status_number(id, "Tgid", &group))
		return error_create("there is no process %u: find its pid with ps or pgrep", id);
	*pid = group;
	TRY(procfs_list_threads(*pid, &tids));
	if (!tids.count)
		return error_create("process %u has exited: give one that is running", id);
	if (*pid == (uint32_t)getpid())
		return error_create("process %u is the recorder itself: give another", id);
	if (procfs_is_32_bit(tids.items[0]))
		return error_create(
			"process %u is a 32-bit program; only 64-bit ones can be traced", id);
	return NULL;
}

struct error *recorder_check_targets(const struct record_config *config)
{
	TRY(procfs_check());
	uint32_t pid;
	VECTOR_FOR_EACH(id, &config->target.pids)
		TRY(check_target(*id, &pid));
	return NULL;
}

static struct error *watch(struct recording *recording, uint32_t pid, bool from_exec)
{
	if (!recording->core)
		return NULL;
	TRY(core_add_process(recording->core, pid));
	return watcher_add(recording->watcher, pid, from_exec);
}

static struct error *attach_to_processes(struct recorder *recorder)
{
	struct recording *recording = &recorder->recording;
	if (target_is_machine_wide(&recording->config->target))
		TRY(scope_begin(recording));
	VECTOR_FOR_EACH(id, &recording->config->target.pids) {
		uint32_t pid;
		TRY(check_target(*id, &pid));
		if (processes_find_running(&recording->processes, pid))
			continue;
		struct error *error = watch(recording, pid, false);
		error = error ?: processes_attach(&recording->processes, pid);
		if (error)
			return error_wrap(error, "cannot attach to process %u%s", pid,
					  error_number(error) == EACCES
						  ? " (that takes root or CAP_SYS_PTRACE)"
						  : "");
	}
	TRY(sources_start(&recorder->sources));
	return sources_update(&recorder->sources);
}

/* Sets probes in the libraries that the loader has mapped. */
static struct error *probe_held_command(struct recorder *recorder)
{
	struct recording *recording = &recorder->recording;
	struct launch *launch = &recording->launch;
	if (launch->state == LAUNCH_HELD && procfs_is_32_bit(launch->pid))
		return error_create("%s is a 32-bit program; only 64-bit ones can be traced",
				    launch->name);
	TRY(watcher_catch_up(recording->watcher, clock_now()));
	return sources_update(&recorder->sources);
}

/* Functions to count are looked for in the program itself, and a refusal must precede the trace. */
static struct error *probe_command(struct recorder *recorder)
{
	/* Nothing is read meanwhile, so a wrapper that takes longer is left to the loop. */
	const uint64_t patience = 2 * SECOND;

	struct launch *launch = &recorder->recording.launch;
	launch_wait_for_hold(launch);
	TRY(probe_held_command(recorder));
	if (!count_requests_have(&recorder->recording.config->counters.functions, COUNT_USER))
		return NULL;
	uint64_t deadline = clock_now() + patience;
	while (launch->state == LAUNCH_HELD && launch_is_in_wrapper(launch)) {
		launch_resume(launch);
		launch_wait_for_hold_until(launch, deadline);
		TRY(probe_held_command(recorder));
	}
	return NULL;
}

static struct error *start_command(struct recorder *recorder)
{
	struct recording *recording = &recorder->recording;
	const struct record_config *config = recording->config;
	struct launch_request request = { config->target.command, config->target.user,
					  &recorder->inheritance, sources_prepare_command,
					  &recorder->sources };
	TRY(launch_fork(&recording->launch, &request));
	TRY(watch(recording, recording->launch.pid, true));
	TRY(sources_start(&recorder->sources));
	TRY(launch_start(&recording->launch, recorder->sources.use_uprobes &&
						     !ptrace_would_change(config->target.command)));
	return launch_is_traced(&recording->launch) ? probe_command(recorder) : NULL;
}

struct error *recorder_begin(struct recorder *recorder)
{
	struct recording *recording = &recorder->recording;
	if (signals_stop_is_pending())
		return error_create("a signal came before the recording began");
	start_clock(recording);
	struct error *error = recording->config->target.command ? start_command(recorder)
								: attach_to_processes(recorder);
	error = error ?: output_begin(recorder->output);
	if (error) {
		launch_abandon(&recording->launch);
		return error;
	}
	recording->begun = true;
	return NULL;
}
