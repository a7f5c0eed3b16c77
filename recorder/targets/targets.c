#include "recorder/targets/targets.h"

#include <errno.h>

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

struct error *targets_check(const struct target_config *config)
{
	TRY(procfs_check());
	uint32_t pid;
	VECTOR_FOR_EACH(id, &config->pids)
		TRY(check_target(*id, &pid));
	return NULL;
}

struct error *targets_watch(struct targets *targets, const struct core *core, struct poller *poller)
{
	targets->core = core;
	struct watcher_hooks hooks = { scope_recover, scope_adopt, targets };
	return watcher_create(&targets->processes, poller, hooks, &targets->watcher);
}

struct error *targets_watch_process(struct targets *targets, uint32_t pid, bool from_exec)
{
	if (!targets->watcher)
		return NULL;
	TRY(core_add_process(targets->core, pid));
	return watcher_add(targets->watcher, pid, from_exec);
}

struct error *targets_attach(struct targets *targets)
{
	if (target_is_machine_wide(targets->config))
		return scope_begin(targets);
	VECTOR_FOR_EACH(id, &targets->config->pids) {
		uint32_t pid;
		TRY(check_target(*id, &pid));
		if (processes_find_running(&targets->processes, pid))
			continue;
		struct error *error = targets_watch_process(targets, pid, false);
		error = error ?: processes_attach(&targets->processes, pid);
		if (error)
			return error_wrap(error, "cannot attach to process %u%s", pid,
					  error_number(error) == EACCES
						  ? " (that takes root or CAP_SYS_PTRACE)"
						  : "");
	}
	return NULL;
}

struct error *targets_fork_command(struct targets *targets, const struct launch_request *request)
{
	TRY(launch_fork(&targets->launch, request));
	TRY(survivors_notice_start(&targets->survivors, targets->launch.pid));
	return targets_watch_process(targets, targets->launch.pid, true);
}

static void learn_exit_status(const struct targets *targets, struct process *process)
{
	struct wire_process state;
	const struct launch *launch = &targets->launch;
	if (launch->state == LAUNCH_ENDED && process->pid == (uint32_t)launch->pid) {
		process->exit_known = true;
		process->exit_status = launch->status;
	} else if (targets->core && core_find_process(targets->core, process->pid, &state)) {
		process->exit_known = state.exited;
		process->exit_status = state.exited ? state.exit_status : 0;
	}
}

struct error *targets_notice(struct targets *targets, const struct process_change *change)
{
	if (change->kind == PROCESS_STARTED)
		return survivors_notice_start(&targets->survivors, change->process->pid);
	if (change->kind == PROCESS_EXIT_DUE)
		learn_exit_status(targets, change->process);
	if (change->kind == PROCESS_RETIRED && targets->core && change->process->exited)
		core_forget_process(targets->core, change->process->pid);
	return NULL;
}
