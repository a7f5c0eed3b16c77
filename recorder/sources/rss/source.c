/* The resident size of each traced process, read from /proc on a timer. */
#include <fcntl.h>

#include "recorder/sources/source.h"
#include "recorder/system/pace.h"
#include "recorder/system/path_text.h"

/* An unchanged size is repeated this often, so that a trace whose start is dropped still has it. */
#define REPEAT_INTERVAL (5 * SECOND)

struct rss {
	struct targets *targets;
	struct map written; /* bytes by image, since the last repetition */
	uint64_t next_time;
	uint64_t next_repetition;
};

static struct error *create(void *state, const struct source_context *context)
{
	((struct rss *)state)->targets = context->targets;
	return NULL;
}

static void destroy(void *state)
{
	map_deinit(&((struct rss *)state)->written);
}

/* Leaves the sizes 0 for a kernel thread, and for a thread that has exited. */
static void read_sizes(uint32_t tid, uint64_t page_size, struct event *event)
{
	enum { SIZE, RESIDENT, FILES_AND_SHARED, TEXT, LIBRARIES, DATA_AND_STACK, FIELD_COUNT };

	char text[160] = "";
	int file AUTO_CLOSE = open(path_printf("/proc/%u/statm", tid).text, O_RDONLY | O_CLOEXEC);
	if (file < 0 || read(file, text, sizeof(text) - 1) < 0)
		return;
	uint64_t bytes[FIELD_COUNT];
	char *rest = text;
	for (int field = 0; field < FIELD_COUNT; field++)
		bytes[field] = strtoull(rest, &rest, 10) * page_size;
	event->rss.bytes = bytes[RESIDENT];
	event->rss.anonymous = bytes[RESIDENT] - MIN(bytes[RESIDENT], bytes[FILES_AND_SHARED]);
	event->rss.writable = bytes[DATA_AND_STACK];
}

static struct error *read_process(struct rss *rss, struct process *process, uint64_t time)
{
	struct pipeline *pipeline = rss->targets->pipeline;
	struct event event = { time, EVENT_RSS, .thread = process->main_thread };
	read_sizes(process_any_thread(process), pipeline->header.page_size, &event);
	process->resident = event.rss.bytes;
	struct map_entry *written;
	TRY(map_insert(&rss->written, process->image, &written));
	if (!event.rss.bytes || event.rss.bytes == written->value)
		return NULL;
	written->value = event.rss.bytes;
	return order_add(&pipeline->order, &event);
}

static struct error *read_all(void *state, uint64_t time)
{
	struct rss *rss = state;
	if (time >= rss->next_repetition) {
		map_deinit(&rss->written);
		rss->next_repetition = time + REPEAT_INTERVAL;
	}
	/* A size that was written after its process's exit would count in reports to the end. */
	TRY(watcher_catch_up(rss->targets->watcher, time));
	MAP_FOR_EACH(entry, &rss->targets->processes.by_pid) {
		struct process *process = entry->pointer;
		if (process_is_running(process) && process->start_time <= time)
			TRY(read_process(rss, process, time));
	}
	return NULL;
}

static struct error *update(void *state, struct round_wishes *wishes UNUSED)
{
	struct rss *rss = state;
	if (clock_now() < rss->next_time)
		return NULL;
	struct pace pace = pace_begin();
	TRY(read_all(rss, pace.start_time));
	rss->next_time = pace_next_time(pace);
	return NULL;
}

const struct source_type rss_source = {
	.state_size = sizeof(struct rss),
	.create = create,
	.destroy = destroy,
	.update = update,
	.stop = read_all,
};
