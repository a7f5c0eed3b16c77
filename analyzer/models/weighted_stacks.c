#include "analyzer/models/weighted_stacks.h"

#include "common/units.h"

/* Something of size `own` was kept with the odds own / weight. */
static void add_sample(struct weighted_stack *row, uint64_t weight, uint64_t own)
{
	row->weight += weight;
	row->sampled_weight += weight;
	row->variance += (double)weight * (double)(weight - MIN(own, weight));
}

static void add_wait(struct weighted_stack *row, const struct event *event, uint64_t resolution)
{
	struct wait_figures wait = { .count = 1, .longest = event->wait.length };
	if (event->wait.weight) {
		add_sample(row, event->wait.weight, event->wait.length);
		wait.count = (double)event->wait.weight / (double)MAX(wait.longest, resolution);
		wait.is_uncounted = resolution > MICROSECOND && wait.longest <= resolution;
	} else {
		row->weight += event->wait.length;
		wait.unbroken = event->wait_marks == WAIT_ALL_MARKS ? event->wait.length : 0;
	}
	if (event->wait_state == WAIT_STOPPED)
		wait.stopped = wait_time(event);
	wait_figures_add(&row->waits, &wait);
}

static struct error *add_event(struct weighted_stacks *stacks, const struct event *event)
{
	const struct thread *thread = catalog_thread(stacks->playback->catalog, event->thread);
	if (event->kind == EVENT_WAIT && event->wait_state == WAIT_RUNNABLE &&
	    event->wait.length + stacks->playback->header->time_resolution <=
		    BRIEF_QUEUE_NANOSECONDS)
		stacks->brief_queue_time += wait_time(event);
	if (!(event_kinds[event->kind].source & stacks->sources))
		return NULL;
	struct weighted_stack key = { thread->image, thread->name, event->stack, activity_of(event),
				      .tid = stacks->sources & SOURCE_OFF_CPU ? thread->tid : 0 };
	uint32_t id;
	TRY(intern_table_add(&stacks->rows, &key, &id));
	struct weighted_stack *row = intern_table_row(&stacks->rows, id);
	row->events++;
	if (event->kind == EVENT_WAIT)
		add_wait(row, event, stacks->playback->header->time_resolution);
	else
		add_sample(row, event->sample.period, 1);
	return NULL;
}

static struct error *consume(void *context, const struct event_batch *batch)
{
	struct weighted_stacks *stacks = context;
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		if (event_is_sample_or_wait(event) && playback_includes(stacks->playback, event) &&
		    playback_selects_thread(stacks->playback, event))
			TRY(add_event(stacks, event));
	}
	return NULL;
}

struct error *weighted_stacks_init(struct weighted_stacks *stacks, struct playback *playback,
				   unsigned sources)
{
	*stacks = (struct weighted_stacks){ playback, .sources = sources };
	INTERN_TABLE_INIT(&stacks->rows, struct weighted_stack, weight);
	return playback_add_window_consumer(playback, consume, stacks, kinds_with(IS_WAIT));
}

void weighted_stacks_deinit(struct weighted_stacks *stacks)
{
	intern_table_deinit(&stacks->rows);
}

bool cpu_period_is_time(const struct playback *playback)
{
	return counter_is_time(catalog_string(playback->catalog, playback->header->cpu_event));
}
