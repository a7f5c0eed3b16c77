/*
 * Puts events from all sources into the order of their stamps.
 *
 * Events come in with the recorder's clock and go out with times that count from the recording's
 * start. One that arrives after later ones have gone out is flagged late.
 */
#pragma once

#include "common/vector.h"
#include "format/catalog_marks.h"

struct event_consumer {
	struct error *(*take)(void *context, const struct event *events, size_t count);
	void *context;
};

struct waiting_event {
	struct event event;
	uint64_t arrival; /* keeps equal stamps in the order they came */
};

enum { ORDER_BATCH_SIZE = 512 };

struct order {
	uint64_t start_time;
	struct event_consumer consumer;
	/* Most events arrive in order, and just join a queue. The others go into a binary heap. */
	VECTOR(struct waiting_event) queue;
	size_t queue_start;
	VECTOR(struct waiting_event) stragglers;
	uint64_t arrivals;
	uint64_t released_time; /* of the last event that went out */
	struct event batch[ORDER_BATCH_SIZE];
	size_t batch_count;
	bool batch_has_readings;
};

void order_deinit(struct order *order);

/* Copies the event, and the readings of a counter snapshot. */
MUST_CHECK struct error *order_add(struct order *order, const struct event *event);

/* Hands the consumer every event that is stamped `time` or earlier. */
MUST_CHECK struct error *order_release(struct order *order, uint64_t time);

/* Marks the rows of the events that have yet to go out. */
void order_mark_rows(const struct order *order, struct catalog_marks *marks);

/* The rare part of order_add_in_turn: makes room, and lets what is due go first. */
MUST_CHECK struct error *order_make_way(struct order *order, uint64_t time);

/* From the recorder's clock to the trace's. */
static inline uint64_t order_trace_time(const struct order *order, uint64_t time)
{
	return time > order->start_time ? time - order->start_time : 0;
}

/* A straggler is earlier than the queue's last event, so it never waits alone. */
static inline bool order_has_due(const struct order *order, uint64_t time)
{
	return order->queue.count &&
	       (order->queue.items[order->queue_start].event.time <= time ||
		(order->stragglers.count && order->stragglers.items[0].event.time <= time));
}

/*
 * The fast path, for a memory event before which nothing is still to come. The event does not wait
 * in the queue: *event is its place in the outgoing batch, with only the time set, which the caller
 * fills in at once. If later events have gone out it takes their time, but is not flagged late.
 */
static inline struct error *order_add_in_turn(struct order *order, uint64_t time,
					      struct event **event)
{
	time = MAX(time, order->released_time);
	if (UNLIKELY(order->batch_count == ORDER_BATCH_SIZE || order_has_due(order, time)))
		TRY(order_make_way(order, time));
	order->released_time = time;
	*event = &order->batch[order->batch_count++];
	**event = (struct event){ .time = order_trace_time(order, time) };
	return NULL;
}
