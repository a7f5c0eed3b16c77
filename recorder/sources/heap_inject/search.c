/* Finds in /proc the forks and execs that neither a patch nor a watcher has reported. */
#include "recorder/sources/heap_inject/injector.h"
#include "recorder/system/pace.h"
#include "recorder/system/path_text.h"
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

static struct error *find_execs(struct injector *injector)
{
	for (size_t index = 0, count = injector->members.count; index < count; index++) {
		const struct member *member = injector->members.items[index];
		uint32_t pid = member->process->pid;
		if (member->memory < 0 || member->process->is_on_uprobes ||
		    injector_is_following(injector, pid) || !memory_is_gone(member->memory) ||
		    !procfs_running_thread(pid))
			continue;
		TRY(injector_report_exec(injector, pid));
		injector->members.items[injector->members.count - 1]->unseen_since =
			injector->searched_at;
	}
	return NULL;
}

/* A child that has the agent is adopted at its second sighting, since a note may be on its way. */
static struct error *find_children(struct injector *injector)
{
	struct processes *processes = &injector->targets->processes;
	tid_vector children CLEANUP(vector_deinit) = { 0 };
	VECTOR_FOR_EACH(member, &injector->members) {
		if (!(*member)->has_ended && !(*member)->process->is_on_uprobes)
			TRY(list_children((*member)->process->pid, &children));
	}
	struct map earlier CLEANUP(map_deinit) = injector->sighted;
	injector->sighted = (struct map){ 0 };
	VECTOR_FOR_EACH(pid, &children) {
		if (processes_find_running(processes, *pid) ||
		    map_find(&injector->targets->left_out, *pid) || *pid == (uint32_t)getpid() ||
		    !procfs_running_thread(*pid))
			continue;
		const struct map_entry *sighting = map_find(&earlier, *pid);
		if (!sighting && procfs_maps_file(*pid, "/memfd:" LOBBY_FILE, 0)) {
			TRY(map_set(&injector->sighted, *pid, injector->searched_at));
			continue;
		}
		TRY(processes_adopt(processes, *pid, clock_now(), false));
		injector->members.items[injector->members.count - 1]->unseen_since =
			sighting ? sighting->value : injector->searched_at;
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
