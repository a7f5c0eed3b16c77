#include "recorder/targets/scope.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fts.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "common/units.h"

DEFINE_AUTO(FTS, fts_close)

struct error *scope_find_cgroup(const char *path, uint64_t *id)
{
	struct stat folder;
	struct statfs system;
	if (stat(path, &folder) != 0 || statfs(path, &system) != 0)
		return error_from_errno(
			errno, "cannot find the cgroup %s (give its folder in /sys/fs/cgroup)",
			path);
	if (system.f_type == CGROUP_SUPER_MAGIC)
		return error_create("%s is a version 1 cgroup, which cannot be followed: give one "
				    "of version 2, or its pids with -p",
				    path);
	if (system.f_type != CGROUP2_SUPER_MAGIC || !S_ISDIR(folder.st_mode))
		return error_create("%s is not a cgroup: give a folder in /sys/fs/cgroup", path);
	*id = folder.st_ino;
	return NULL;
}

struct error *scope_adopt(void *context, uint32_t pid, uint64_t time, bool code_is_gone)
{
	struct targets *targets = context;
	const struct process *earlier = map_get_pointer(&targets->processes.by_pid, pid);
	if ((earlier && earlier->end_time >= time) || pid == (uint32_t)getpid())
		return NULL;
	struct wire_process state = { 0 };
	if (targets->config->kind != TARGET_ALL &&
	    (!core_find_process(targets->core, pid, &state) || state.entered_at > time))
		return NULL;

	uint64_t since = MAX(state.entered_at, targets->pipeline->order.start_time);
	return processes_adopt(&targets->processes, pid,
			       MAX(since, earlier ? earlier->end_time : 0), code_is_gone);
}

struct error *scope_find_process(struct targets *targets, uint32_t pid, uint64_t time,
				 struct process **process)
{
	*process = processes_find(&targets->processes, pid, time);
	if (*process || !target_is_machine_wide(targets->config))
		return NULL;
	TRY(scope_adopt(targets, pid, time, false));
	*process = processes_find(&targets->processes, pid, time);
	return NULL;
}

static struct error *attach_to_members(struct targets *targets, const char *list)
{
	/* A threaded cgroup has no such list: its processes are in its parent's. */
	FILE *file AUTO_FCLOSE = fopen(list, "re");
	for (char line[32]; file && fgets(line, sizeof(line), file);) {
		/* Those outside the recorder's pid namespace are listed as 0. */
		uint32_t pid = strtoul(line, NULL, 10);
		if (!pid || pid == (uint32_t)getpid())
			continue;
		TRY(core_add_process(targets->core, pid));
		TRY(scope_adopt(targets, pid, UINT64_MAX, false));
	}
	return NULL;
}

struct error *scope_begin(struct targets *targets)
{
	TRY(watcher_add_machine(targets->watcher));
	if (targets->config->kind != TARGET_CGROUP)
		return NULL;
	char *paths[] = { (char *)targets->config->cgroup, NULL };
	FTS *tree AUTO(fts_close) =
		fts_open(paths, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
	if (!tree)
		return error_from_errno(errno, "cannot read %s", paths[0]);
	for (const FTSENT *entry; (entry = fts_read(tree));) {
		if (entry->fts_info == FTS_F && strcmp(entry->fts_name, "cgroup.procs") == 0)
			TRY(attach_to_members(targets, entry->fts_path));
	}
	return NULL;
}

static struct error *list_traced(const struct core *core, tid_vector *pids)
{
	/* The iteration starts over when its key is deleted, so it is given a bound. */
	uint32_t pid;
	for (const void *previous = NULL;
	     pids->count < 2 * WIRE_MAX_PROCESSES &&
	     bpf_map_get_next_key(core->processes, previous, &pid) == 0;
	     previous = &pid)
		TRY(VECTOR_PUSH(pids, pid));
	return NULL;
}

static struct error *adopt_entrants(struct targets *targets)
{
	tid_vector pids CLEANUP(vector_deinit) = { 0 };
	TRY(list_traced(targets->core, &pids));
	VECTOR_FOR_EACH(pid, &pids) {
		struct wire_process state;
		if (core_find_process(targets->core, *pid, &state) && state.entered_at)
			TRY(scope_adopt(targets, *pid, state.entered_at, false));
	}
	return NULL;
}

struct error *scope_update(struct targets *targets)
{
	if (!targets->core)
		return NULL;
	struct wire_totals *totals = targets->core->totals;
	if (totals->any_unlisted && !targets->warned_of_unlisted) {
		targets->warned_of_unlisted = true;
		TRY(pipeline_warn(targets->pipeline, SOURCE_ALL, EVERY_PROCESS,
				  "more than %s processes were running or had just ended, and some "
				  "are not recorded",
				  format_count(WIRE_MAX_PROCESSES).text));
	}
	return __atomic_exchange_n(&totals->any_entered, 0, __ATOMIC_ACQ_REL)
		       ? adopt_entrants(targets)
		       : NULL;
}

struct error *scope_recover(void *context, uint64_t time)
{
	struct targets *targets = context;
	tid_vector pids CLEANUP(vector_deinit) = { 0 };
	TRY(list_traced(targets->core, &pids));
	VECTOR_FOR_EACH(pid, &pids) {
		struct wire_process state;
		if (!core_find_process(targets->core, *pid, &state))
			continue;
		if (state.exited && !map_find(&targets->processes.by_pid, *pid))
			core_forget_process(targets->core, *pid);
		else if (!state.exited && targets->config->kind != TARGET_ALL)
			TRY(scope_adopt(targets, *pid, time, false));
	}
	return NULL;
}
