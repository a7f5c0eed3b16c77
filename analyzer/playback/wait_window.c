#include "analyzer/playback/wait_window.h"

void wait_window_deinit(struct wait_window *window)
{
	open_waits_deinit(&window->open);
	vector_deinit(&window->events);
}

/* A sample stands for more than its own span, so it counts in full where it ends. */
static struct error *add_share(struct wait_window *window, struct event event, uint64_t from,
			       uint64_t to)
{
	uint64_t end = wait_end(&event);
	if (event.wait.weight)
		return end >= from && end <= to ? VECTOR_PUSH(&window->events, event) : NULL;
	if ((event.wait.from < from && end <= from) || (end > to && event.wait.from >= to))
		return NULL;
	event.wait_marks |= event.wait.from < from ? WAIT_BEGAN_EARLIER : 0;
	event.wait_marks |= end > to ? WAIT_GOES_ON : 0;
	event.wait.from = MAX(event.wait.from, from);
	event.wait.length = MIN(end, to) - MIN(event.wait.from, to);
	return VECTOR_PUSH(&window->events, event);
}

struct error *wait_window_clip(struct wait_window *window, uint64_t from, uint64_t to,
			       struct event_batch *batch)
{
	/* Their ends may lie in the part that is missing. */
	if (batch->restart || batch->damage)
		open_waits_deinit(&window->open);
	window->events.count = 0;
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		TRY(event_has(event, IS_WAIT) ? open_waits_apply(&window->open, event)
					      : VECTOR_PUSH(&window->events, *event));
		if (event->kind == EVENT_WAIT)
			TRY(add_share(window, *event, from, to));
	}
	batch->events = window->events.items;
	batch->count = window->events.count;
	return NULL;
}

struct error *wait_window_finish(struct wait_window *window, uint64_t from, uint64_t to,
				 uint64_t end_time, struct event_batch *batch)
{
	window->events.count = 0;
	VECTOR_FOR_EACH(announcement, &window->open.list)
		TRY(add_share(window, unfinished_wait(*announcement, end_time), from, to));
	*batch = (struct event_batch){ .events = window->events.items,
				       .count = window->events.count };
	return NULL;
}
