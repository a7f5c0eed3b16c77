#include "recorder/targets/survivors.h"

#include "recorder/system/clock.h"

void survivors_deinit(struct survivors *survivors)
{
	vector_deinit(&survivors->pids);
	strays_deinit(&survivors->strays);
}

struct error *survivors_notice_start(struct survivors *survivors, uint32_t pid)
{
	survivors->none_since = 0;
	return survivors->strays.mark[0] ? strays_expect(&survivors->strays, pid) : NULL;
}

/* The feed may not have reported an exit yet, so /proc has the last word. */
static struct error *search(struct survivors *survivors, const struct processes *processes)
{
	survivors->pids.count = 0;
	MAP_FOR_EACH(entry, &processes->by_pid) {
		const struct process *process = entry->pointer;
		if (process_is_running(process) && procfs_running_thread(process->pid))
			TRY(VECTOR_PUSH(&survivors->pids, process->pid));
	}
	bool unsure = false;
	if (!survivors->pids.count && survivors->strays.mark[0])
		TRY(strays_find(&survivors->strays, &survivors->pids, &unsure));
	survivors->none_since = survivors->pids.count || unsure ? 0 : clock_now();
	return NULL;
}

struct error *survivors_update(struct survivors *survivors, const struct processes *processes,
			       uint64_t fed_until)
{
	/* Under --follow this goes on for long, and one that runs is all that matters. */
	if (survivors->pids.count && procfs_running_thread(survivors->pids.items[0]))
		return NULL;
	if (!survivors->none_since)
		TRY(search(survivors, processes));
	survivors->are_gone = survivors->none_since && fed_until >= survivors->none_since;
	return NULL;
}

struct error *survivors_warn(const struct survivors *survivors, struct processes *processes)
{
	VECTOR_FOR_EACH(pid, &survivors->pids) {
		const struct process *process = processes_find_running(processes, *pid);
		TRY(pipeline_warn(processes->pipeline, SOURCE_ALL,
				  process ? process->main_thread : EVERY_PROCESS,
				  "process %u outlived the command, and so the trace; record a "
				  "daemon with --follow",
				  *pid));
	}
	return NULL;
}
