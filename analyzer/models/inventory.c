#include "analyzer/models/inventory.h"

void inventory_deinit(struct inventory *inventory)
{
	vector_deinit(&inventory->images);
}

struct error *inventory_consume(void *context, const struct event_batch *batch)
{
	struct inventory *inventory = context;
	const struct playback *playback = inventory->playback;
	TRY(VECTOR_EXTEND(&inventory->images, catalog_count(playback->catalog, TABLE_IMAGES)));
	if (batch->checkpoint) {
		inventory->checkpoint_blocks += batch->count;
		return NULL;
	}
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		struct process_record *process =
			&inventory->images.items[playback_image(playback, event)];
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
		inventory->events[event->kind]++;
		inventory->total++;
		inventory->late += (event->flags & EVENT_LATE) != 0;
		if (event_has(event, HAS_STACK)) {
			bool cut = catalog_stack(playback->catalog, event->stack)->cut;
			inventory->cut_stacks += cut;
			inventory->whole_stacks += !cut;
		}
	}
	return NULL;
}

uint64_t inventory_count(const struct inventory *inventory, const char *name)
{
	uint64_t count = 0;
	for (kind_set kinds = kinds_named(name); kinds; kinds &= kinds - 1)
		count += inventory->events[__builtin_ctz(kinds)];
	return count;
}

bool inventory_lists(const struct inventory *inventory, uint32_t image)
{
	const struct playback *playback = inventory->playback;
	return playback_selects(playback, image) &&
	       catalog_image(playback->catalog, image)->start_time <= playback->selection.to;
}
