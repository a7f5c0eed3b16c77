/*
 * What the trace needs to know of languages' runtimes. It makes no events.
 *
 * It marks Go's programs and Python's interpreters, whose heaps are unseen. And it looks for the
 * perf maps of JITs when no event has that done: on a timer, at an exit, and before a file is
 * saved.
 */
#include "recorder/sources/source.h"
#include "recorder/stacks/jit_frames.h"
#include "recorder/system/pace.h"
#include "recorder/targets/python.h"
#include "recorder/targets/regions.h"

#define SHORTEST_INTERVAL (25 * MILLISECOND)

struct runtimes {
	struct processes *processes;
	uint64_t next_time;
};

static struct error *create(void *state, const struct source_context *context)
{
	((struct runtimes *)state)->processes = &context->targets->processes;
	return NULL;
}

/* The mapping says which processes run it, even where no frame ever lies in it. */
static struct error *mark(struct processes *processes, const struct process *process,
			  struct region region, enum module_runtime runtime)
{
	catalog_module(processes->catalog, region.module)->runtime = runtime;
	return region_record(processes->pipeline, process->image, &region);
}

static struct error *notice(void *state, const struct process_change *change)
{
	struct processes *processes = ((struct runtimes *)state)->processes;
	if (change->kind == PROCESS_EXITED)
		return jit_frames_update(processes->catalog, change->process);
	if (change->kind != PROCESS_MAPPED || !change->region->binary)
		return NULL;
	/* A JVM's first frame may come as it exits, and its /tmp could not be found then. */
	if (region_is_of_jvm(change->region))
		return jit_frames_prepare(change->process);
	const struct python_binary *python;
	TRY(binary_python(change->region->binary, &python));
	return python || elf_file_is_go(change->region->binary->elf)
		       ? mark(processes, change->process, *change->region,
			      python ? RUNTIME_PYTHON : RUNTIME_GO)
		       : NULL;
}

static struct error *update_all(void *state)
{
	struct processes *processes = ((struct runtimes *)state)->processes;
	MAP_FOR_EACH(entry, &processes->by_pid)
		TRY(jit_frames_update(processes->catalog, entry->pointer));
	return NULL;
}

static struct error *update(void *state, struct round_wishes *wishes UNUSED)
{
	struct runtimes *source = state;
	if (clock_now() < source->next_time)
		return NULL;
	struct pace pace = pace_begin();
	TRY(update_all(source));
	/* This keeps the work within 2% of a CPU, but one large map must not stop it for long. */
	uint64_t cost = pace_cost(pace);
	source->next_time = pace.start_time + MIN(MAX(SHORTEST_INTERVAL, 50 * cost), SECOND / 2);
	return NULL;
}

/* A round always comes between this and the saving. */
static bool is_ready_to_save(void *state, uint64_t asked_at UNUSED, bool is_ending UNUSED)
{
	((struct runtimes *)state)->next_time = 0;
	return true;
}

const struct source_type runtimes_source = {
	.state_size = sizeof(struct runtimes),
	.create = create,
	.notice = notice,
	.update = update,
	.is_ready_to_save = is_ready_to_save,
	.finish = update_all,
};
