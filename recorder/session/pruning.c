#include "recorder/session/pruning.h"

#include "recorder/stacks/stack_cache.h"
#include "recorder/system/messages.h"

/* A sweep empties the caches of names, which is too costly for a few rows. */
enum { LEAST_NEW_WEIGHT = 1 << 16 };

/* A stack or a frame counts once. The other rows are rarer, and most bring a string along. */
static uint64_t weigh(const struct catalog *catalog,
		      uint32_t (*count)(const struct catalog *, enum catalog_table))
{
	uint64_t weight = 0;
	for (int table = 0; table < TABLE_COUNT; table++)
		weight += (uint64_t)count(catalog, table) *
			  (table == TABLE_STACKS || table == TABLE_FRAMES ? 1 : 16);
	return weight;
}

static struct error *mark_process(struct process *process, struct catalog_marks *marks)
{
	catalog_mark(marks, TABLE_THREADS, process->main_thread);
	map_deinit(&process->named_threads);
	VECTOR_FOR_EACH(region, &process->space.regions)
		catalog_mark(marks, TABLE_MODULES, region->module);
	return stack_cache_mark_rows(process->stacks, marks);
}

static struct error *mark_processes(const struct processes *processes, struct catalog_marks *marks)
{
	VECTOR_FOR_EACH(binary, &processes->binaries.open)
		catalog_mark(marks, TABLE_MODULES, (*binary)->module);
	MAP_FOR_EACH(entry, &processes->by_pid) {
		for (struct process *process = entry->pointer; process; process = process->earlier)
			TRY(mark_process(process, marks));
	}
	return NULL;
}

static struct error *sweep(struct session *session)
{
	struct catalog_marks marks CLEANUP(catalog_marks_deinit);
	TRY(catalog_marks_init(&marks, &session->pipeline.catalog));
	TRY(mark_processes(&session->targets.processes, &marks));
	VECTOR_FOR_EACH(source, &session->sources.active) {
		if (source->type->mark_rows)
			source->type->mark_rows(source->state, &marks);
	}
	kernel_names_forget_rows(&session->kernel_names);
	pipeline_mark_rows(&session->pipeline, &marks);
	return output_sweep(session->output, &marks);
}

static void say_counts(const struct catalog *catalog)
{
	static const char *const names[TABLE_COUNT] = { "strings", "modules", "locations",
							"frames",  "stacks",  "images",
							"threads", "mappings" };

	for (int table = 0; table < TABLE_COUNT; table++)
		say("swept the %s: %u ids of %u are in use", names[table],
		    catalog_used(catalog, table), catalog_count(catalog, table));
}

struct error *pruning_update(struct pruning *pruning, struct session *session)
{
	/* A sweep takes time for the spare ids too, so a good part of those is used up first. */
	const struct catalog *catalog = &session->pipeline.catalog;
	if (weigh(catalog, catalog_used) <
	    MAX(2 * pruning->kept + LEAST_NEW_WEIGHT, weigh(catalog, catalog_count) / 4))
		return NULL;
	TRY(sweep(session));
	pruning->kept = weigh(catalog, catalog_used);
	if (getenv("REEL_DEBUG"))
		say_counts(catalog);
	return NULL;
}
