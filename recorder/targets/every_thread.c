#include "recorder/targets/every_thread.h"

#include <errno.h>

#include "recorder/system/clock.h"

enum { MAX_ATTEMPTS = 16 };

static struct error *list_threads(struct recording *recording, tid_vector *tids)
{
	TRY(watcher_catch_up(recording->watcher, clock_now()));
	MAP_FOR_EACH(entry, &recording->processes.by_pid) {
		if (!process_is_running(entry->pointer))
			continue;
		struct error *error AUTO_ERROR = procfs_list_threads(entry->key, tids);
		if (error && error_number(error) != ENOENT && error_number(error) != ESRCH)
			return TAKE(error);
	}
	return NULL;
}

static struct error *open_once(struct recording *recording, struct thread_events events,
			       bool *complete)
{
	tid_vector before CLEANUP(vector_deinit) = { 0 };
	tid_vector after CLEANUP(vector_deinit) = { 0 };
	struct map opened CLEANUP(map_deinit) = { 0 };
	TRY(list_threads(recording, &before));
	VECTOR_FOR_EACH(tid, &before) {
		TRY(map_set(&opened, *tid, 0));
		TRY(events.open(events.context, *tid));
	}
	TRY(list_threads(recording, &after));
	*complete = true;
	VECTOR_FOR_EACH(tid, &after)
		*complete &= map_find(&opened, *tid) != NULL;
	return NULL;
}

struct error *open_on_every_thread(struct recording *recording, struct thread_events events,
				   bool *complete)
{
	*complete = false;
	for (int attempt = 0; attempt < MAX_ATTEMPTS && !*complete; attempt++) {
		events.close_all(events.context);
		TRY(open_once(recording, events, complete));
	}
	return NULL;
}
