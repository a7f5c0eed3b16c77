/*
 * Merges the rings of all threads by their stamps.
 *
 * A thread publishes a free before the allocator sees it, and an allocation before its caller does.
 * So whatever an event depends on was published before that event was stamped, and reading the
 * clock before the heads misses no cause. An event whose thread stalled after stamping it can have
 * had no effect yet, and takes a later time without harm. Only a release that is written after its
 * call needs others to wait, and announces itself as pending.
 */
#include "common/units.h"
#include "recorder/pipeline/binary_heap.h"
#include "recorder/sources/heap_agent/receiver.h"
#include "recorder/system/clock.h"

/* Agents take a second without a heartbeat for a stall, and a long merge is none. */
#define BEAT_INTERVAL (100 * MILLISECOND)
enum { RUNS_BETWEEN_CLOCK_READINGS = 256 };

static const struct {
	uint8_t event;
	uint8_t calls[2]; /* the second is for a call that operator new has made */
} meanings[RECORD_STACK] = {
	[RECORD_FREE] = { .event = EVENT_FREE },
	[RECORD_MALLOC] = { EVENT_ALLOC, { BY_MALLOC, BY_NEW } },
	[RECORD_CALLOC] = { EVENT_ALLOC, { BY_CALLOC, BY_NEW } },
	[RECORD_ALIGNED] = { EVENT_ALLOC, { BY_ALIGNED, BY_NEW } },
	[RECORD_NEW] = { EVENT_ALLOC, { BY_NEW, BY_NEW } },
	[RECORD_REALLOC] = { EVENT_ALLOC, { BY_REALLOC, BY_REALLOC } },
	[RECORD_REALLOC_FREE] = { EVENT_FREE, { BY_REALLOC, BY_REALLOC } },
	[RECORD_MAP] = { .event = EVENT_MAP },
	[RECORD_UNMAP] = { .event = EVENT_UNMAP },
};

/* Frees and allocations alternate at random, so they share a path with no branch between them. */
static ALWAYS_INLINE struct error *take_event(struct receiver *receiver, struct stream *stream,
					      uint64_t first, uint64_t time, size_t *length)
{
	struct agent_image *image = stream->image;
	enum record_kind kind = first & RECORD_KIND_MASK;
	*length = record_event_words(kind);
	uint64_t third = ring_peek(&stream->ring, MIN(*length - 1, 2));
	third &= -(uint64_t)(*length > 2);
	uint32_t slot = third & RECORD_LOW_MASK;
	if (UNLIKELY(*length > ring_readable(&stream->ring) || slot >= stream->slot_count ||
		     (!stream->thread && image->process))) {
		*length = 0;
		return NULL;
	}
	if (UNLIKELY(!image->process)) {
		receiver->orphans++;
		return NULL;
	}

	struct event *event;
	TRY(order_add_in_turn(&receiver->pipeline->order, time, &event));
	event->kind = meanings[kind].event;
	event->flags = first >> RECORD_FLAGS_SHIFT & (EVENT_LATE | EVENT_UNCERTAIN);
	event->thread = stream->thread;
	event->stack = stream->slots[slot].stack & -(uint32_t)event_has(event, HAS_STACK);
	event->heap_call = meanings[kind].calls[stream->slots[slot].is_in_new];
	event->block.address = ring_peek(&stream->ring, 1);
	event->block.size = third >> RECORD_LOW_BITS;
	if (UNLIKELY(kind == RECORD_REALLOC))
		event->block.replaces = ring_peek(&stream->ring, 3);
	if (UNLIKELY(kind == RECORD_MAP || kind == RECORD_UNMAP))
		event->block.size =
			roundup(event->block.size, receiver->pipeline->header.page_size);

	uint64_t stamp = first >> RECORD_STAMP_SHIFT;
	if (UNLIKELY(stamp == stream->passed_release && stamp < image->last_stamp))
		event->flags |= EVENT_LATE;
	image->last_stamp = MAX(image->last_stamp, stamp);
	receiver->allocations += record_makes_block(kind);
	receiver->meter.work.events++;
	if (receiver->settings.sample_interval && record_makes_block(kind))
		agent_work_add_sample(&receiver->meter.work, receiver->settings.sample_interval,
				      event->block.size);
	return NULL;
}

/*
 * A program describes itself before it greets. Those records are taken together, or the trace could
 * get the image's row before its command is known.
 */
static struct error *take_introduction(struct receiver *receiver, struct stream *stream,
				       uint64_t time)
{
	struct ring_consumer *ring = &stream->ring;
	TRY(receiver_begin_image(receiver, stream->image, time));
	time = MAX(time, receiver->pipeline->order.released_time);
	for (size_t length = 1; length; ring->tail += length) {
		if (!ring_go_on(ring) || !ring_readable(ring))
			break;
		enum record_kind kind = ring_peek(ring, 0) & RECORD_KIND_MASK;
		if (!record_is_text(kind))
			break;
		TRY(receiver_take_bytes(receiver, stream, kind, time, &length));
	}
	return NULL;
}

/* Reads records up to a stamp. At a damaged one it stops, and gives up on the image. */
static struct error *take_run(struct receiver *receiver, struct stream *stream, uint64_t last)
{
	/* The words are in the cache of the CPU that wrote them, so they are fetched early. */
	enum { PREFETCH_DISTANCE = 64 };

	const struct order *order = &receiver->pipeline->order;
	while (ring_readable(&stream->ring)) {
		__builtin_prefetch(ring_place(&stream->ring, PREFETCH_DISTANCE));
		uint64_t first = ring_peek(&stream->ring, 0);
		if (first >> RECORD_STAMP_SHIFT > last)
			break;
		uint64_t time = agent_clock_time_at(&receiver->clock, first >> RECORD_STAMP_SHIFT);
		if (UNLIKELY(!stream->image->begun)) {
			TRY(take_introduction(receiver, stream, time));
			continue;
		}

		enum record_kind kind = first & RECORD_KIND_MASK;
		size_t length;
		if (UNLIKELY(!record_is_event(kind)))
			TRY(receiver_take_bytes(receiver, stream, kind,
						MAX(time, order->released_time), &length));
		else
			TRY(take_event(receiver, stream, first, time, &length));
		if (UNLIKELY(!length))
			return receiver_give_up_on(receiver, stream->image);
		stream->ring.tail += length;
	}
	return NULL;
}

static bool is_earlier(const struct waiting_stream *left, const struct waiting_stream *right)
{
	return left->stamp < right->stamp;
}

/* UINT64_MAX if the stream has nothing to give. */
static uint64_t next_stamp(const struct stream *stream)
{
	return !ring_readable(&stream->ring) || stream->image->broken
		       ? UINT64_MAX
		       : ring_peek(&stream->ring, 0) >> RECORD_STAMP_SHIFT;
}

static struct error *gather_streams(struct receiver *receiver, uint64_t last)
{
	receiver->merge.count = 0;
	VECTOR_FOR_EACH(image, &receiver->images) {
		VECTOR_FOR_EACH(stream, &(*image)->streams) {
			struct waiting_stream waiting = { next_stamp(*stream), *stream };
			if (waiting.stamp <= last)
				TRY(VECTOR_PUSH(&receiver->merge, waiting));
			else if (waiting.stamp > receiver->stamp_bound &&
				 waiting.stamp != UINT64_MAX)
				TRY(receiver_give_up_on(receiver, *image));
		}
	}
	return NULL;
}

/* Takes what the stream has in its present block, up to a stamp. */
static struct error *take_turn(struct receiver *receiver, struct stream *stream, uint64_t last)
{
	struct agent_image *image = stream->image;
	if (!image->broken)
		TRY(take_run(receiver, stream, last));
	if (!image->broken && !ring_readable(&stream->ring) && !ring_go_on(&stream->ring))
		return receiver_give_up_on(receiver, image);
	return NULL;
}

/* A process's sleepers are woken together, once in a round, when all their rings have been read. */
static void wake_producers(struct receiver *receiver)
{
	VECTOR_FOR_EACH(entry, &receiver->images) {
		struct agent_image *image = *entry;
		if (image->memory && image->has_new_room)
			ring_wake_producers(preload_ring_area(image->memory));
		image->has_new_room = false;
	}
}

struct error *receiver_merge(struct receiver *receiver, uint64_t until)
{
	uint64_t last = MIN(receiver->stamp_limit, agent_clock_stamp_at(&receiver->clock, until));
	TRY(gather_streams(receiver, last));
	struct waiting_stream *heap = receiver->merge.items;
	size_t count = receiver->merge.count;
	for (size_t at = count; at--;)
		BINARY_HEAP_SIFT_DOWN(heap, count, at, heap[at], is_earlier);
	for (size_t runs = 1; count; runs++) {
		struct stream *stream = heap[0].stream;
		uint64_t tail = stream->ring.tail;
		uint64_t run_end = last;
		for (size_t child = 1; child < MIN(count, 3); child++)
			run_end = MIN(run_end, heap[child].stamp);
		TRY(take_turn(receiver, stream, run_end));
		heap[0].stamp = next_stamp(stream);
		/* A stream that gave nothing has had its stamp changed by the target. */
		if (heap[0].stamp > last || stream->ring.tail == tail) {
			ring_give_back(&stream->ring);
			stream->image->has_new_room = true;
			heap[0] = heap[--count];
		}
		BINARY_HEAP_SIFT_DOWN(heap, count, 0, heap[0], is_earlier);
		if (runs % RUNS_BETWEEN_CLOCK_READINGS == 0 &&
		    clock_now() - receiver->last_beat > BEAT_INTERVAL)
			receiver_beat(receiver, clock_now());
	}
	wake_producers(receiver);
	uint64_t orphans = receiver->orphans;
	receiver->orphans = 0;
	return orphans ? pipeline_add_loss(receiver->pipeline, SOURCE_HEAP, EVERY_PROCESS,
					   receiver->previous_look, clock_now(), orphans,
					   LOSS_OF_ORPHANS)
		       : NULL;
}
