#include "recorder/targets/target_events.h"

#include <errno.h>

#include "recorder/kernel/perf_event.h"
#include "recorder/system/clock.h"

enum { MAX_ATTEMPTS = 16 };

static struct error *list_threads(struct targets *targets, tid_vector *tids)
{
	TRY(watcher_catch_up(targets->watcher, clock_now()));
	MAP_FOR_EACH(entry, &targets->processes.by_pid) {
		if (!process_is_running(entry->pointer))
			continue;
		struct error *error AUTO_ERROR = procfs_list_threads(entry->key, tids);
		if (error && error_number(error) != ENOENT && error_number(error) != ESRCH)
			return TAKE(error);
	}
	return NULL;
}

static struct error *open_on_threads(struct targets *targets, struct event_opener opener,
				     bool *complete)
{
	tid_vector before CLEANUP(vector_deinit) = { 0 };
	tid_vector after CLEANUP(vector_deinit) = { 0 };
	struct map opened CLEANUP(map_deinit) = { 0 };
	TRY(list_threads(targets, &before));
	VECTOR_FOR_EACH(tid, &before) {
		TRY(map_set(&opened, *tid, 0));
		TRY(opener.open(opener.context, (struct event_place){ (int)*tid, -1, false }));
	}
	TRY(list_threads(targets, &after));
	*complete = true;
	VECTOR_FOR_EACH(tid, &after)
		*complete &= map_find(&opened, *tid) != NULL;
	return NULL;
}

struct error *cpu_events_open(struct event_opener opener)
{
	cpu_vector cpus CLEANUP(vector_deinit) = { 0 };
	TRY(list_online_cpus(&cpus));
	VECTOR_FOR_EACH(cpu, &cpus)
		TRY(opener.open(opener.context, (struct event_place){ -1, *cpu, false }));
	return NULL;
}

struct error *target_events_open(struct targets *targets, struct event_opener opener)
{
	if (targets->config->kind == TARGET_COMMAND)
		return opener.open(opener.context,
				   (struct event_place){ targets->launch.pid, -1, true });
	if (target_is_machine_wide(targets->config))
		return cpu_events_open(opener);
	/*
	 * Nothing tells whether a thread that started meanwhile has inherited an event, and a
	 * second event would count it twice. So if any thread has started, all events are opened
	 * afresh.
	 */
	bool complete = false;
	for (int attempt = 0; attempt < MAX_ATTEMPTS && !complete; attempt++) {
		descriptors_close(opener.events);
		TRY(open_on_threads(targets, opener, &complete));
	}
	return complete ? NULL
			: pipeline_warn(targets->pipeline, opener.source, EVERY_PROCESS, "%s",
					opener.warning);
}
