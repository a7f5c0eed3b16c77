/*
 * The title of each traced process, read from /proc on a timer, since nothing announces a new one.
 * It is kept in the image's row, which the writer defines again when that has changed.
 */
#include "recorder/sources/source.h"
#include "common/starts_with.h"
#include "recorder/system/pace.h"
#include "recorder/targets/arguments.h"
#include "recorder/targets/title.h"

#define SHORTEST_INTERVAL (10 * MILLISECOND)

/* Each title costs memory, so a process that keeps changing it is then read once a minute. */
enum { MANY_CHANGES = 100 };

struct titles {
	struct processes *processes;
	uint64_t next_time;
};

static struct error *create(void *state, const struct source_context *context)
{
	((struct titles *)state)->processes = &context->targets->processes;
	return NULL;
}

/* The news of an exec may be on its way, and the next program's arguments are not a title. */
static bool still_runs_image(const struct catalog *catalog, const struct process *process)
{
	const struct image *image = catalog_image(catalog, process->image);
	if (image->origin == IMAGE_FORK)
		return procfs_is_fork_without_exec(process->pid);
	char program[NAME_MAX + 1];
	procfs_read_program_name(process_any_thread(process), program, sizeof(program));
	const char *known = basename(catalog_string(catalog, image->executable));
	return program[0] && starts_with(known, program) &&
	       (!known[strlen(program)] || known[strlen(program)] == ' ');
}

/* Some programs write only over their first argument. One that needs quotes is not compared. */
static bool has_new_start(const struct catalog *catalog, const struct image *image,
			  const char *first)
{
	const char *command = catalog_string(catalog, image->command);
	return image->origin == IMAGE_FORK && command[0] != '\'' && !starts_with(command, first);
}

static struct error *read_title(struct catalog *catalog, struct process *process)
{
	struct image *image = catalog_image(catalog, process->image);
	struct buffer arguments CLEANUP(buffer_deinit) = { 0 };
	bool is_title = title_read_arguments(process_any_thread(process), &arguments);
	const char *first = (const char *)arguments.bytes;
	if (!arguments.size || !(is_title || has_new_start(catalog, image, first)))
		return NULL;

	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	quote_arguments(first, arguments.size, &text);
	TRY(buffer_check(&text));
	const char *title = (const char *)text.bytes;
	if (strcmp(title, catalog_string(catalog, image->title)) == 0 ||
	    !still_runs_image(catalog, process))
		return NULL;
	process->title_changes++;
	return catalog_add_passing_string(catalog, title, &image->title);
}

/* Most titles are set right after a fork, so the interval grows with the process's age. */
static uint64_t interval(const struct process *process, uint64_t now)
{
	uint64_t age = now - MIN(now, process->start_time);
	return process->title_changes < MANY_CHANGES ? MIN(age / 2, SECOND) : 60 * SECOND;
}

static struct error *read_titles(struct processes *processes, uint64_t now, bool even_if_early)
{
	MAP_FOR_EACH(entry, &processes->by_pid) {
		struct process *process = entry->pointer;
		if (!process_is_running(process) || (now < process->title_due && !even_if_early))
			continue;
		TRY(read_title(processes->catalog, process));
		process->title_due = now + interval(process, now);
	}
	return NULL;
}

static struct error *update(void *state, struct round_wishes *wishes UNUSED)
{
	struct titles *titles = state;
	if (clock_now() < titles->next_time)
		return NULL;
	struct pace pace = pace_begin();
	TRY(read_titles(titles->processes, pace.start_time, false));
	/* This keeps the work within 1% of a CPU. */
	uint64_t cost = pace_cost(pace);
	titles->next_time = pace.start_time + MAX(SHORTEST_INTERVAL, 100 * cost);
	return NULL;
}

static struct error *stop(void *state, uint64_t time)
{
	return read_titles(((struct titles *)state)->processes, time, true);
}

const struct source_type titles_source = {
	.state_size = sizeof(struct titles),
	.create = create,
	.update = update,
	.stop = stop,
};
