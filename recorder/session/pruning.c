#include "recorder/session/pruning.h"

#include <errno.h>
#include <signal.h>

#include "common/units.h"
#include "recorder/agent/protocol.h"
#include "recorder/system/clock.h"

/* Each pruning starts a new segment of the trace, which is too costly for a few threads. */
enum { FEWEST_NEW_THREADS = 4096 };

static void mark_known(const struct processes *processes, bool *images, bool *threads)
{
	MAP_FOR_EACH(entry, &processes->by_pid) {
		for (struct process *process = entry->pointer; process;
		     process = process->earlier) {
			images[process->image] = true;
			threads[process->main_thread] = true;
			MAP_FOR_EACH(named, &process->named_threads)
				threads[named->value] = true;
		}
	}
}

/* A source may remember the id of a thread for as long as that exists. */
static bool exists(const struct catalog *catalog, const struct thread *thread)
{
	return thread->tid >= FIRST_MADE_UP_TID ||
	       tgkill(catalog_image(catalog, thread->image)->pid, thread->tid, 0) == 0 ||
	       errno != ESRCH;
}

static struct error *list_spare_threads(struct processes *processes)
{
	const struct catalog *catalog = processes->catalog;
	bool *images AUTO_FREE = NULL;
	bool *threads AUTO_FREE = NULL;
	TRY_ALLOCATE(images, catalog_count(catalog, TABLE_IMAGES));
	TRY_ALLOCATE(threads, catalog_count(catalog, TABLE_THREADS));
	mark_known(processes, images, threads);
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_THREADS); id++) {
		const struct thread *thread = catalog_thread(catalog, id);
		if (!threads[id] && !(images[thread->image] && exists(catalog, thread)))
			TRY(map_set(&processes->spare_threads, id, 0));
	}
	return NULL;
}

static struct error *drop_spare_threads(struct processes *processes, struct output *output)
{
	uint32_t count = catalog_count(processes->catalog, TABLE_THREADS);
	bool *keep AUTO_FREE = NULL;
	TRY_ALLOCATE(keep, count);
	for (uint32_t id = 0; id < count; id++)
		keep[id] = !map_find(&processes->spare_threads, id);
	map_deinit(&processes->spare_threads);
	TRY(output_release_threads(output, keep));
	return catalog_retain_threads(processes->catalog, keep);
}

struct error *pruning_update(struct pruning *pruning, struct processes *processes,
			     struct output *output, uint64_t written_until)
{
	const struct intern_table *threads = &processes->catalog->tables[TABLE_THREADS];
	if (!pruning->listed_at) {
		if (intern_table_used(threads) < 2 * pruning->threads_kept + FEWEST_NEW_THREADS)
			return NULL;
		pruning->listed_at = clock_now();
		return list_spare_threads(processes);
	}
	if (written_until < pruning->listed_at + SECOND)
		return NULL;
	TRY(drop_spare_threads(processes, output));
	*pruning = (struct pruning){ .threads_kept = intern_table_used(threads) };
	return NULL;
}
