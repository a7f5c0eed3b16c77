/* Finds in /proc the forks and execs that neither a patch nor a watcher has reported. */
#include "recorder/sources/heap_inject/injector.h"
#include "recorder/system/pace.h"
#include "recorder/system/path_text.h"
#include "recorder/system/procfs_maps.h"
#include "recorder/targets/ptrace/memory.h"

struct error *list_children(uint32_t pid, tid_vector *children)
{
	tid_vector tids CLEANUP(vector_deinit) = { 0 };
	error_destroy(procfs_list_threads(pid, &tids));
	char *word AUTO_FREE = NULL;
	size_t capacity = 0;
	VECTOR_FOR_EACH(tid, &tids) {
		FILE *file AUTO_FCLOSE =
			fopen(path_printf("/proc/%u/task/%u/children", pid, *tid).text, "re");
		while (file && getdelim(&word, &capacity, ' ', file) > 0)
			TRY(VECTOR_PUSH(children, (uint32_t)strtoul(word, NULL, 10)));
	}
	return NULL;
}

/* A child may have made its exec before its memory was opened, and then that lacks the agent. */
static bool has_other_program(const struct member *member)
{
	if (!member->key || !member->family)
		return member->memory >= 0 && memory_is_gone(member->memory);
	int opened AUTO_CLOSE =
		member->memory < 0 ? memory_open(procfs_running_thread(member->process->pid)) : -1;
	int memory = MAX(member->memory, opened);
	uint64_t build = 0;
	memory_read(memory,
		    agent_place_at(member->family->agent).registry +
			    offsetof(struct registry, build),
		    &build, sizeof(build));
	return memory >= 0 && build != agent_file_build();
}

static struct error *find_execs(struct injector *injector)
{
	for (size_t index = 0, count = injector->members.count; index < count; index++) {
		const struct member *member = injector->members.items[index];
		uint32_t pid = member->process->pid;
		if (member->has_ended || member->process->is_on_uprobes ||
		    injector_is_following(injector, pid) || !has_other_program(member) ||
		    !procfs_running_thread(pid))
			continue;
		TRY(injector_report_exec(injector, pid));
		injector->members.items[injector->members.count - 1]->unseen_since =
			injector->searched_at;
	}
	return NULL;
}

/* A child that has the lobby has yet to greet. Any other has had no agent since the last search. */
static struct error *take_child(struct injector *injector, const struct process *parent,
				uint32_t pid)
{
	struct processes *processes = &injector->targets->processes;
	if (processes_find_running(processes, pid) || map_find(&injector->targets->left_out, pid) ||
	    pid == (uint32_t)getpid())
		return NULL;
	bool has_lobby = procfs_maps_file(pid, "/memfd:" LOBBY_FILE, 0);
	if (!procfs_running_thread(pid))
		return NULL;
	if (has_lobby) {
		uint64_t time = MAX(processes->pipeline->order.released_time, parent->start_time);
		TRY(processes_fork(processes, parent, pid, time));
		return address_space_inherit_later(&processes_find_running(processes, pid)->space,
						   &parent->space, time);
	}
	TRY(processes_adopt(processes, pid, clock_now(), false));
	struct member *member =
		injector_member_of(injector, processes_find_running(processes, pid));
	if (!member)
		return NULL;
	member->unseen_since = injector->searched_at;
	member->process->is_newcomer =
		parent->is_newcomer && parent->start_time >= injector->searched_at;
	return NULL;
}

static struct error *find_children(struct injector *injector)
{
	tid_vector children CLEANUP(vector_deinit) = { 0 };
	for (size_t index = 0, count = injector->members.count; index < count; index++) {
		const struct member *parent = injector->members.items[index];
		children.count = 0;
		if (!parent->has_ended && !parent->process->is_on_uprobes)
			TRY(list_children(parent->process->pid, &children));
		VECTOR_FOR_EACH(pid, &children)
			TRY(take_child(injector, parent->process, *pid));
	}
	return NULL;
}

struct error *injector_search(struct injector *injector)
{
	if (!injector->is_feed || clock_now() < injector->next_search)
		return NULL;
	struct pace pace = pace_begin();
	TRY(find_execs(injector));
	TRY(find_children(injector));
	injector->searched_at = pace.start_time;
	injector->next_search = pace_next_time(pace);
	return NULL;
}
