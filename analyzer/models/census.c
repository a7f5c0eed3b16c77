#include "analyzer/models/census.h"

void census_deinit(struct census *census)
{
	vector_deinit(&census->images);
}

struct error *census_consume(void *context, const struct event_batch *batch)
{
	struct census *census = context;
	const struct playback *playback = census->playback;
	TRY(VECTOR_EXTEND(&census->images, catalog_count(playback->catalog, TABLE_IMAGES)));
	if (batch->checkpoint) {
		census->checkpoint_blocks += batch->count;
		return NULL;
	}
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		struct process_record *process =
			&census->images.items[playback_image(playback, event)];
		/* A process that ended before the window is not still running. */
		if (event->kind == EVENT_EXIT) {
			process->exited = true;
			process->end_time = event->time;
			process->status_known = event->exit.known;
			process->status = event->exit.status;
		}
		if (!event_name(event) || !playback_includes(playback, event))
			continue;
		process->events++;
		census->events[event->kind]++;
		census->total++;
		census->late += (event->flags & EVENT_LATE) != 0;
		if (event_has(event, HAS_STACK)) {
			bool cut = catalog_stack(playback->catalog, event->stack)->cut;
			census->cut_stacks += cut;
			census->whole_stacks += !cut;
		}
	}
	return NULL;
}

uint64_t census_count(const struct census *census, const char *name)
{
	uint64_t count = 0;
	for (kind_set kinds = kinds_named(name); kinds; kinds &= kinds - 1)
		count += census->events[__builtin_ctz(kinds)];
	return count;
}

bool census_lists(const struct census *census, uint32_t image)
{
	const struct playback *playback = census->playback;
	return playback_selects(playback, image) &&
	       catalog_image(playback->catalog, image)->start_time <= playback->selection.to;
}
