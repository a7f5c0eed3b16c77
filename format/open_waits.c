#include "format/open_waits.h"

void open_waits_deinit(struct open_waits *waits)
{
	vector_deinit(&waits->list);
	map_deinit(&waits->places);
	*waits = (struct open_waits){ 0 };
}

static void remove_at(struct open_waits *waits, size_t index)
{
	map_remove(&waits->places, waits->list.items[index].thread);
	VECTOR_SWAP_REMOVE(&waits->list, index);
	if (index < waits->list.count)
		map_find(&waits->places, waits->list.items[index].thread)->value = index;
}

struct error *open_waits_apply(struct open_waits *waits, const struct event *event)
{
	const struct map_entry *place = map_find(&waits->places, event->thread);
	/* The thread's next wait may be announced before the end of this one is written. */
	if (place && waits->list.items[place->value].wait.from > event->wait.from)
		return NULL;
	if (place)
		remove_at(waits, place->value);
	if (event->kind != EVENT_WAITING)
		return NULL;
	TRY(VECTOR_PUSH(&waits->list, *event));
	return map_set(&waits->places, event->thread, waits->list.count - 1);
}
