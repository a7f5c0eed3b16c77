#include "recorder/targets/targets.h"

#include <errno.h>

#include "recorder/system/clock.h"
#include "recorder/system/messages.h"
#include "recorder/targets/choice.h"
#include "recorder/targets/roll_call.h"
#include "recorder/targets/scope.h"

void targets_deinit(struct targets *targets)
{
	watcher_destroy(targets->watcher);
	processes_deinit(&targets->processes);
	map_deinit(&targets->left_out);
	newcomers_deinit(&targets->newcomers);
	survivors_deinit(&targets->survivors);
}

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
	struct error *error AUTO_ERROR = choice_check(config);
	if (!error || config->kind != TARGET_UNITS)
		return TAKE(error);
	say("so far, %s", error_message(error));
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

static struct error *attach_to_process(struct targets *targets, uint32_t pid)
{
	struct error *error = targets_watch_process(targets, pid, false);
	error = error ?: processes_attach(&targets->processes, pid);
	if (!error)
		return NULL;
	return error_wrap(error, "cannot attach to process %u%s", pid,
			  error_number(error) == EACCES ? " (that takes root or CAP_SYS_PTRACE)"
							: "");
}

/* The user did not give this pid, so it is no error if the process has exited. */
static struct error *attach_unless_gone(struct targets *targets, uint32_t pid)
{
	struct error *error AUTO_ERROR = attach_to_process(targets, pid);
	if (!error || procfs_running_thread(pid))
		return TAKE(error);
	if (targets->core && !processes_find_running(&targets->processes, pid))
		core_forget_process(targets->core, pid);
	return processes_exit(&targets->processes, pid, clock_now());
}

/* The watcher reports after the listing, so a fork that it has seen is not taken for a stranger. */
static struct error *choose(struct targets *targets, struct choice *choice)
{
	struct process_tree tree CLEANUP(process_tree_deinit) = { 0 };
	TRY(process_tree_read(&tree));
	TRY(watcher_catch_up(targets->watcher, clock_now()));
	return choice_make(targets->config, &tree, &targets->processes, choice);
}

static struct error *attach_to_chosen(struct targets *targets, struct choice *choice)
{
	TRY(choose(targets, choice));
	for (int omission = 0; omission < OMISSION_COUNT; omission++) {
		VECTOR_FOR_EACH(pid, &choice->omitted[omission])
			TRY(map_set(&targets->left_out, *pid, 0));
	}
	VECTOR_FOR_EACH(pid, &choice->taken)
		TRY(attach_unless_gone(targets, *pid));
	return NULL;
}

static struct error *attach_to_newcomers(struct targets *targets, size_t *count)
{
	struct choice choice CLEANUP(choice_deinit) = { 0 };
	TRY(attach_to_chosen(targets, &choice));
	*count = choice.taken.count;
	return NULL;
}

/*
 * A fork that was under way when its parent's watch began is reported, but the child has inherited
 * no watch. `watched` is the set of children that have been given their own.
 */
static struct error *watch_early_children(struct targets *targets, struct map *watched)
{
	TRY(watcher_catch_up(targets->watcher, clock_now()));
	MAP_FOR_EACH(entry, &targets->processes.by_pid) {
		const struct process *process = entry->pointer;
		const struct image *image =
			catalog_image(targets->processes.catalog, process->image);
		if (image->origin == IMAGE_ATTACHED || !process_is_running(process) ||
		    map_find(watched, process->pid))
			continue;
		TRY(map_set(watched, process->pid, 0));
		/* The child most likely has a watch already, or has exited, so a failure is
		 * ignored. */
		error_destroy(targets_watch_process(targets, process->pid, false));
	}
	return NULL;
}

/* A process can fork after the listing and before it is watched, so the listing is repeated. */
static struct error *attach_to_the_rest(struct targets *targets)
{
	enum { MAX_ROUNDS = 16 };

	struct choice choice CLEANUP(choice_deinit) = { 0 };
	TRY(attach_to_chosen(targets, &choice));
	if (!targets->processes.by_pid.count)
		return error_create(
			"the chosen processes have exited: choose some that are running");
	TRY(choice_warn(&choice, &targets->processes));
	size_t newcomers = choice.taken.count;
	struct map watched CLEANUP(map_deinit) = { 0 };
	for (int round = 1; newcomers && round < MAX_ROUNDS; round++) {
		TRY(watch_early_children(targets, &watched));
		TRY(attach_to_newcomers(targets, &newcomers));
	}
	if (!newcomers || !targets->watcher)
		return NULL;
	return pipeline_warn(targets->pipeline, SOURCE_ALL, EVERY_PROCESS,
			     "processes kept starting while the recorder attached, and some of "
			     "those may be missing");
}

struct error *targets_attach(struct targets *targets)
{
	if (target_is_machine_wide(targets->config))
		return scope_begin(targets);
	if (targets->config->kind == TARGET_UNITS)
		return NULL;
	VECTOR_FOR_EACH(id, &targets->config->pids) {
		uint32_t pid;
		TRY(check_target(*id, &pid));
		if (!processes_find_running(&targets->processes, pid))
			TRY(attach_to_process(targets, pid));
	}
	return attach_to_the_rest(targets);
}

/* A process that cannot be watched must not end the recording of the unit's later ones. */
static struct error *take_newcomer(struct targets *targets, uint32_t pid)
{
	struct error *error AUTO_ERROR =
		targets->watches_only_fallbacks ? NULL : targets_watch_process(targets, pid, false);
	if (!error) {
		TRY(processes_adopt(&targets->processes, pid, clock_now(), false));
		struct process *process = map_get_pointer(&targets->processes.by_pid, pid);
		process->is_newcomer = true;
		return NULL;
	}
	core_forget_process(targets->core, pid);
	return procfs_running_thread(pid)
		       ? pipeline_warn(targets->pipeline, SOURCE_ALL, EVERY_PROCESS,
				       "cannot attach to process %u: %s", pid, error_message(error))
		       : NULL;
}

struct error *targets_follow_units(struct targets *targets)
{
	struct process_tree tree CLEANUP(process_tree_deinit) = { 0 };
	TRY(newcomers_find(&targets->newcomers, &tree));
	if (!tree.pids.count)
		return NULL;
	struct choice choice CLEANUP(choice_deinit) = { 0 };
	TRY(choice_make(targets->config, &tree, &targets->processes, &choice));
	TRY(choice_warn(&choice, &targets->processes));
	if (!choice.taken.count)
		return NULL;
	VECTOR_FOR_EACH(pid, &choice.taken)
		TRY(take_newcomer(targets, *pid));
	char *taken AUTO_FREE = NULL;
	TRY(roll_call(&choice.taken, BY_TITLE, &taken));
	say("found %s", taken);
	return NULL;
}

struct error *targets_fork_command(struct targets *targets, const struct launch_request *request)
{
	TRY(launch_fork(&targets->launch, request));
	TRY(survivors_notice_start(&targets->survivors, targets->launch.pid));
	return targets_watch_process(targets, targets->launch.pid, true);
}

void targets_learn_exit_status(const struct targets *targets, struct process *process)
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
		targets_learn_exit_status(targets, change->process);
	if (change->kind == PROCESS_RETIRED && targets->core && change->process->exited)
		core_forget_process(targets->core, change->process->pid);
	return NULL;
}
