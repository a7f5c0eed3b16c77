#include "analyzer/models/weighted_stacks.h"

static struct error *consume(void *context, const struct event_batch *batch)
{
	struct weighted_stacks *stacks = context;
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		if (event->kind != stacks->kind || !playback_includes(stacks->playback, event))
			continue;
		const struct thread *thread =
			catalog_thread(stacks->playback->catalog, event->thread);
		struct weighted_stack key = { thread->image, thread->name, .stack = event->stack };
		uint32_t id;
		TRY(intern_table_add(&stacks->rows, &key, &id));
		struct weighted_stack *row = intern_table_row(&stacks->rows, id);
		row->weight += event->sample.period;
		row->samples++;
	}
	return NULL;
}

struct error *weighted_stacks_init(struct weighted_stacks *stacks, struct playback *playback,
				   enum event_kind kind)
{
	*stacks = (struct weighted_stacks){ .playback = playback, .kind = kind };
	INTERN_TABLE_INIT(&stacks->rows, struct weighted_stack, weight);
	return playback_add_consumer(playback, consume, stacks);
}

void weighted_stacks_deinit(struct weighted_stacks *stacks)
{
	intern_table_deinit(&stacks->rows);
}

bool cpu_period_is_time(const struct playback *playback)
{
	return counter_is_time(catalog_string(playback->catalog, playback->header->cpu_event));
}
