#include "recorder/pipeline/order.h"

#include <string.h>

#include "recorder/pipeline/binary_heap.h"

static void free_readings(const struct event *event)
{
	if (event->kind == EVENT_COUNTERS)
		free((void *)event->counters.readings);
}

void order_deinit(struct order *order)
{
	for (size_t index = order->queue_start; index < order->queue.count; index++)
		free_readings(&order->queue.items[index].event);
	VECTOR_FOR_EACH(waiting, &order->stragglers)
		free_readings(&waiting->event);
	vector_deinit(&order->queue);
	vector_deinit(&order->stragglers);
}

static bool comes_before(const struct waiting_event *left, const struct waiting_event *right)
{
	return left->event.time != right->event.time ? left->event.time < right->event.time
						     : left->arrival < right->arrival;
}

struct error *order_add(struct order *order, const struct event *event)
{
	TRY(VECTOR_RESERVE(&order->queue, order->queue.count + 1));
	TRY(VECTOR_RESERVE(&order->stragglers, order->stragglers.count + 1));
	struct waiting_event added = { *event, order->arrivals++ };
	if (event->kind == EVENT_COUNTERS) {
		size_t count = 32 - __builtin_clz(event->counters.present | 1);
		struct counter_reading *readings;
		TRY_ALLOCATE(readings, count);
		added.event.counters.readings =
			memcpy(readings, event->counters.readings, count * sizeof(*readings));
	}

	struct waiting_event *end = order->queue.items + order->queue.count;
	if (!order->queue.count || comes_before(end - 1, &added)) {
		order->queue.items[order->queue.count++] = added;
		return NULL;
	}
	struct waiting_event *heap = order->stragglers.items;
	size_t at = order->stragglers.count++;
	for (; at && comes_before(&added, &heap[(at - 1) / 2]); at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = added;
	return NULL;
}

static struct event take_straggler(struct order *order)
{
	struct waiting_event *heap = order->stragglers.items;
	struct event earliest = heap[0].event;
	size_t count = --order->stragglers.count;
	BINARY_HEAP_SIFT_DOWN(heap, count, 0, heap[count], comes_before);
	return earliest;
}

static struct event take_earliest(struct order *order)
{
	struct waiting_event *first = &order->queue.items[order->queue_start];
	if (order->stragglers.count && comes_before(order->stragglers.items, first))
		return take_straggler(order);
	struct event earliest = first->event;
	size_t left = order->queue.count - ++order->queue_start;
	if (order->queue_start > left / 4) {
		memmove(order->queue.items, first + 1, left * sizeof(*first));
		order->queue.count = left;
		order->queue_start = 0;
	}
	return earliest;
}

static struct error *hand_over_batch(struct order *order)
{
	size_t count = order->batch_count;
	order->batch_count = 0;
	struct error *error =
		count ? order->consumer.take(order->consumer.context, order->batch, count) : NULL;
	for (size_t index = 0; order->batch_has_readings && index < count; index++)
		free_readings(&order->batch[index]);
	order->batch_has_readings = false;
	return error;
}

static void release_one(struct order *order, struct event event)
{
	if (event.time < order->released_time) {
		event.time = order->released_time;
		event.flags |= EVENT_LATE;
	}
	order->released_time = event.time;
	event.time = order_trace_time(order, event.time);
	if (event_is_loss(&event))
		event.span.from = order_trace_time(order, event.span.from);
	if (event_has(&event, IS_WAIT))
		event.wait.from = order_trace_time(order, event.wait.from);
	order->batch[order->batch_count++] = event;
	order->batch_has_readings |= event.kind == EVENT_COUNTERS;
}

struct error *order_make_way(struct order *order, uint64_t time)
{
	for (;;) {
		if (order->batch_count == ORDER_BATCH_SIZE)
			TRY(hand_over_batch(order));
		if (!order_has_due(order, time))
			return NULL;
		release_one(order, take_earliest(order));
	}
}

struct error *order_release(struct order *order, uint64_t time)
{
	TRY(order_make_way(order, time));
	return hand_over_batch(order);
}

void order_mark_rows(const struct order *order, struct catalog_marks *marks)
{
	for (size_t index = order->queue_start; index < order->queue.count; index++)
		catalog_mark_event(marks, &order->queue.items[index].event);
	VECTOR_FOR_EACH(waiting, &order->stragglers)
		catalog_mark_event(marks, &waiting->event);
	for (size_t index = 0; index < order->batch_count; index++)
		catalog_mark_event(marks, &order->batch[index]);
}
