/*
 * Merges the rings of all threads by their stamps.
 *
 * A thread publishes a free before the allocator sees it, and an allocation before its caller does.
 * So whatever an event depends on was published before that event was stamped, and reading the
 * clock before the heads misses no cause. An event whose thread stalled after stamping it can have
 * had no effect yet, and takes a later time without harm. Only a release that is written after its
 * call needs others to wait, and announces that as a hold.
 */
#include "common/units.h"
#include "recorder/pipeline/binary_heap.h"
#include "recorder/sources/heap_agent/method.h"
#include "recorder/sources/heap_agent/receiver.h"
#include "recorder/system/clock.h"

#define MAX_HOLD (250 * MILLISECOND)
/*
 * The agent makes no system call to wake the recorder. So the recorder looks whenever the busiest
 * ring should be an eighth full, at an interval between these two.
 */
#define CALM_INTERVAL (20 * MILLISECOND)
#define BUSY_INTERVAL MILLISECOND

static uint32_t thread_of(const struct agent_image *image)
{
	return image->process ? image->process->main_thread : EVERY_PROCESS;
}

static struct error *give_up_on(struct receiver *receiver, struct agent_image *image)
{
	struct pipeline *pipeline = receiver->pipeline;
	image->broken = true;
	STORE(image->memory->closed, true);
	TRY(pipeline_warn(pipeline, SOURCE_HEAP, thread_of(image),
			  "process %u has overwritten the memory that it shares with the "
			  "recorder, and is no longer recorded",
			  image->pid));
	uint64_t from = agent_clock_time_at(&receiver->clock, image->last_stamp);
	return pipeline_add_gap(pipeline, SOURCE_HEAP, thread_of(image), from, clock_now(),
				"the process overwrote its events");
}

static struct error *add_stream(const struct receiver *receiver, struct agent_image *image,
				size_t ring)
{
	bool large = ring < LARGE_RINGS;
	uint32_t slot_count = large ? LARGE_RING_STACKS : SMALL_RING_STACKS;
	TRY(VECTOR_RESERVE(&image->streams, image->streams.count + 1));
	struct stream *stream = calloc(1, sizeof(*stream) + slot_count * sizeof(*stream->slots));
	if (!stream)
		return error_no_memory();
	stream->image = image;
	stream->ring = &image->memory->rings[ring];
	stream->words = image->memory->words + preload_ring_start(&receiver->settings, ring);
	stream->mask = (large ? receiver->settings.large_ring_words : SMALL_RING_WORDS) - 1;
	stream->slot_count = slot_count;
	image->streams.items[image->streams.count++] = stream;
	return NULL;
}

static struct error *report_unseen(struct receiver *receiver, struct agent_image *image)
{
	uint32_t count = LOAD(image->memory->unseen_count);
	if ((int32_t)(count - image->unseen_count) <= 0)
		return NULL;
	for (size_t index = 0; index < UNSEEN_SLOTS; index++) {
		struct preload_unseen *slot = &image->memory->unseen[index];
		uint32_t obstacle = LOAD(slot->obstacle);
		if (!obstacle || obstacle == OBSTACLE_BEING_WRITTEN)
			continue;
		char program[sizeof(slot->program) + 1] = { 0 };
		memcpy(program, slot->program, sizeof(slot->program));
		STORE(slot->obstacle, OBSTACLE_NONE);
		image->unseen_count++;
		TRY(receiver_warn_unseen(receiver, program, obstacle_text(obstacle)));
	}
	if ((int32_t)(count - image->unseen_count) <= 0)
		return NULL;
	image->unseen_count = count;
	return receiver_warn_unseen(receiver, "further programs", "there were too many to name");
}

static struct error *report_loss(struct receiver *receiver, struct agent_image *image)
{
	uint64_t lost = LOAD(image->memory->lost);
	if (lost <= image->lost)
		return NULL;
	uint64_t count = MIN(lost - image->lost, UINT32_MAX);
	image->lost += count;
	return pipeline_add_loss(receiver->pipeline, SOURCE_HEAP, thread_of(image),
				 receiver->previous_look, clock_now(), count, "");
}

static struct error *look_at_image(struct receiver *receiver, struct agent_image *image,
				   uint64_t oldest_hold)
{
	struct preload_memory *memory = image->memory;
	STORE(memory->heartbeat, receiver->clock.latest.time);
	uint32_t large_rings = LOAD(memory->large_rings_used);
	uint32_t small_rings = LOAD(memory->small_rings_used);
	if (large_rings > LARGE_RINGS || small_rings > SMALL_RINGS)
		return give_up_on(receiver, image);
	for (; image->large_rings < large_rings; image->large_rings++)
		TRY(add_stream(receiver, image, image->large_rings));
	for (; image->small_rings < small_rings; image->small_rings++)
		TRY(add_stream(receiver, image, LARGE_RINGS + image->small_rings));

	VECTOR_FOR_EACH(entry, &image->streams) {
		struct stream *stream = *entry;
		uint64_t hold = image->ended ? 0 : LOAD(stream->ring->pending_release);
		if (hold > oldest_hold)
			receiver->stamp_limit = MIN(receiver->stamp_limit, hold);
		else if (hold)
			stream->passed_hold = hold;

		stream->head = LOAD(stream->ring->head);
		uint64_t unread = stream->head - stream->tail;
		if (unread > stream->mask + 1)
			return give_up_on(receiver, image);
		uint64_t elapsed = receiver->clock.latest.time - receiver->previous_look;
		if (unread)
			receiver->interval =
				MIN(receiver->interval,
				    MIN(elapsed, SECOND) * (stream->mask / 8) / unread);
		receiver->is_pressed |= unread > stream->mask / 4;
	}
	TRY(report_unseen(receiver, image));
	return report_loss(receiver, image);
}

struct error *receiver_look(struct receiver *receiver, bool while_running)
{
	struct agent_clock *clock = &receiver->clock;
	receiver->previous_look = clock->latest.time;
	agent_clock_update(clock);
	receiver->stamp_limit = clock->latest.stamp;
	receiver->interval = MIN(2 * receiver->interval, CALM_INTERVAL);
	receiver->is_pressed = false;

	TRY(receiver_update_images(receiver));
	uint64_t oldest_hold = while_running
				       ? agent_clock_stamp_at(clock, clock->latest.time - MAX_HOLD)
				       : UINT64_MAX;
	VECTOR_FOR_EACH(image, &receiver->images) {
		if ((*image)->memory && !(*image)->broken)
			TRY(look_at_image(receiver, *image, oldest_hold));
	}
	receiver->interval = MAX(receiver->interval, BUSY_INTERVAL);
	receiver->pipeline->lacked_room |= receiver->is_pressed;
	uint64_t slack =
		clock->latest.stamp - agent_clock_stamp_at(clock, clock->latest.time - MILLISECOND);
	receiver->stamp_bound = agent_clock_stamp(clock) + slack;
	return NULL;
}

/* Frees and allocations alternate at random, so they share a path with no branch between them. */
static ALWAYS_INLINE struct error *take_event(struct receiver *receiver, struct stream *stream,
					      uint64_t first, uint64_t time, size_t *length)
{
	struct agent_image *image = stream->image;
	enum record_kind kind = first & RECORD_KIND_MASK;
	*length = 3 - (kind == RECORD_FREE);
	uint64_t third = stream_word(stream, stream->tail + *length - 1);
	third &= -(uint64_t)(kind != RECORD_FREE);
	uint32_t slot = third & RECORD_LOW_MASK;
	if (UNLIKELY(*length > stream->head - stream->tail || slot >= stream->slot_count ||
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
	event->kind = kind;
	event->flags = first >> RECORD_FLAGS_SHIFT & (EVENT_LATE | EVENT_UNCERTAIN);
	event->thread = stream->thread;
	event->stack = stream->slots[slot] & -(uint32_t)event_has(event, HAS_STACK);
	event->block.address = stream_word(stream, stream->tail + 1);
	event->block.size = third >> RECORD_LOW_BITS;
	if (UNLIKELY(kind == RECORD_MAP || kind == RECORD_UNMAP))
		event->block.size =
			roundup(event->block.size, receiver->pipeline->header.page_size);

	uint64_t stamp = first >> RECORD_STAMP_SHIFT;
	if (UNLIKELY(stamp == stream->passed_hold && stamp < image->last_stamp))
		event->flags |= EVENT_LATE;
	image->last_stamp = MAX(image->last_stamp, stamp);
	receiver->allocations += kind == RECORD_ALLOC;
	return NULL;
}

/*
 * A program describes itself before it greets. Those records are taken together, or the trace could
 * get the image's row before its command is known.
 */
static struct error *take_introduction(struct receiver *receiver, struct stream *stream,
				       uint64_t time)
{
	TRY(receiver_begin_image(receiver, stream->image, time));
	time = MAX(time, receiver->pipeline->order.released_time);
	for (size_t length = 1; length && stream->tail != stream->head; stream->tail += length) {
		enum record_kind kind = stream_word(stream, stream->tail) & RECORD_KIND_MASK;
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
	while (stream->tail != stream->head) {
		__builtin_prefetch(
			&stream->words[(stream->tail + PREFETCH_DISTANCE) & stream->mask]);
		uint64_t first = stream_word(stream, stream->tail);
		if (first >> RECORD_STAMP_SHIFT > last)
			break;
		uint64_t time = agent_clock_time_at(&receiver->clock, first >> RECORD_STAMP_SHIFT);
		if (UNLIKELY(!stream->image->begun)) {
			TRY(take_introduction(receiver, stream, time));
			continue;
		}

		enum record_kind kind = first & RECORD_KIND_MASK;
		size_t length;
		bool is_event = kind == RECORD_ALLOC || kind == RECORD_FREE || kind == RECORD_MAP ||
				kind == RECORD_UNMAP;
		if (UNLIKELY(!is_event))
			TRY(receiver_take_bytes(receiver, stream, kind,
						MAX(time, order->released_time), &length));
		else
			TRY(take_event(receiver, stream, first, time, &length));
		if (UNLIKELY(!length))
			return give_up_on(receiver, stream->image);
		stream->tail += length;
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
	return stream->tail == stream->head || stream->image->broken
		       ? UINT64_MAX
		       : stream_word(stream, stream->tail) >> RECORD_STAMP_SHIFT;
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
				TRY(give_up_on(receiver, *image));
		}
	}
	return NULL;
}

struct error *receiver_merge(struct receiver *receiver, uint64_t until)
{
	uint64_t last = MIN(receiver->stamp_limit, agent_clock_stamp_at(&receiver->clock, until));
	TRY(gather_streams(receiver, last));
	struct waiting_stream *heap = receiver->merge.items;
	size_t count = receiver->merge.count;
	for (size_t at = count; at--;)
		BINARY_HEAP_SIFT_DOWN(heap, count, at, heap[at], is_earlier);
	while (count) {
		struct stream *stream = heap[0].stream;
		uint64_t tail = stream->tail;
		uint64_t run_end = last;
		for (size_t child = 1; child < MIN(count, 3); child++)
			run_end = MIN(run_end, heap[child].stamp);
		if (!stream->image->broken)
			TRY(take_run(receiver, stream, run_end));
		STORE(stream->ring->tail, stream->tail);
		heap[0].stamp = next_stamp(stream);
		/* A stream that gave nothing has had its stamp changed by the target. */
		if (heap[0].stamp > last || stream->tail == tail)
			heap[0] = heap[--count];
		BINARY_HEAP_SIFT_DOWN(heap, count, 0, heap[0], is_earlier);
	}
	uint64_t orphans = receiver->orphans;
	receiver->orphans = 0;
	return orphans ? pipeline_add_loss(receiver->pipeline, SOURCE_HEAP, EVERY_PROCESS,
					   receiver->previous_look, clock_now(), orphans,
					   LOSS_OF_ORPHANS)
		       : NULL;
}
