/*
 * Finds out how far each ring is written, how soon to look again, and how much memory each process
 * may use for its backlog.
 */
#include "common/units.h"
#include "recorder/sources/heap_agent/receiver.h"
#include "recorder/system/clock.h"

/* Later events wait this long for a pending release. Its thread may be stopped. */
#define MAX_PENDING (250 * MILLISECOND)
/*
 * The agent makes no system call to wake the recorder. So the recorder looks whenever the busiest
 * process should have filled an eighth of its spare blocks, at an interval between these two.
 */
#define CALM_INTERVAL (20 * MILLISECOND)
#define BUSY_INTERVAL MILLISECOND

struct error *receiver_give_up_on(struct receiver *receiver, struct agent_image *image)
{
	struct pipeline *pipeline = receiver->pipeline;
	uint32_t thread = agent_image_thread(image);
	image->broken = true;
	agent_image_dismiss(image);
	TRY(pipeline_warn(pipeline, SOURCE_HEAP, thread,
			  "process %u has overwritten the memory that it shares with the "
			  "recorder, and is no longer recorded",
			  image->pid));
	uint64_t from = agent_clock_time_at(&receiver->clock, image->last_stamp);
	return pipeline_add_gap(pipeline, SOURCE_HEAP, thread, from, clock_now(),
				"the process overwrote its events");
}

static struct error *add_stream(struct agent_image *image)
{
	TRY(VECTOR_RESERVE(&image->streams, image->streams.count + 1));
	struct stream *stream;
	TRY_ALLOCATE(stream, 1);
	stream->image = image;
	ring_consumer_init(&stream->ring, preload_ring_area(image->memory), image->block_count,
			   image->streams.count);
	image->streams.items[image->streams.count++] = stream;
	return stream_provide_slots(stream, FEW_STACK_SLOTS);
}

/* What one look at all images needs, and finds. */
struct look {
	uint64_t oldest_pending; /* a release that has been pending since this stamp is passed */
	uint64_t share; /* of the budget's free blocks, for each image */
	uint64_t spent_blocks;
	uint64_t image_count;
};

/*
 * Every process may have its first spare blocks. What it has touched beyond those counts against
 * one budget until it ends, and the rest of that is offered to all in equal shares. So one busy
 * process among idle ones gets what it needs in a few rounds, and hundreds of busy ones stay small.
 */
static void allow_spare_blocks(const struct receiver *receiver, struct agent_image *image,
			       struct look *look)
{
	struct ring_area *area = preload_ring_area(image->memory);
	uint64_t rings = image->streams.count;
	uint64_t most = receiver->buffer_blocks * MIN(MAX(rings, 1), BUFFERS_IN_BUDGET);
	uint64_t unbudgeted = MAX(rings, 2) + RING_FIRST_SPARE_BLOCKS;
	uint64_t used = LOAD(area->blocks_used);
	uint64_t spent = MIN(used - MIN(used, unbudgeted), most);
	uint32_t spare = MIN(RING_FIRST_SPARE_BLOCKS + spent + look->share, most);
	image->has_new_room |= spare > image->spare_blocks;
	image->spare_blocks = spare;
	STORE(area->spare_blocks, spare);
	look->spent_blocks += spent;
	look->image_count++;
}

static void adapt_interval(struct receiver *receiver, const struct agent_image *image,
			   uint64_t backlog)
{
	const struct ring_area *area = preload_ring_area(image->memory);
	uint64_t blocks = ring_usable_spare_blocks(area, image->spare_blocks) + 1;
	uint64_t capacity = blocks * RING_BLOCK_WORDS;
	uint64_t elapsed = MIN(receiver->clock.latest.time - receiver->previous_look, SECOND);
	bool is_full = backlog && wakeup_is_awaited(&area->has_room);
	if (backlog)
		receiver->interval =
			is_full ? 0 : MIN(receiver->interval, elapsed * (capacity / 8) / backlog);
	receiver->is_pressed |= is_full || backlog > capacity / 4;
}

static struct error *hear_of_children(const struct receiver *receiver, struct agent_image *image)
{
	for (size_t index = 0; index < SPAWNED_SLOTS; index++) {
		uint32_t pid = LOAD(image->memory->spawned[index]);
		if (pid && REPLACE(image->memory->spawned[index], pid, 0))
			TRY(survivors_notice_start(receiver->survivors, pid));
	}
	return NULL;
}

/* The scan learns from `struct process` that a process waits at its end, and answers there. */
static void attend_to_leaving(struct receiver *receiver, struct agent_image *image)
{
	uint64_t frame = LOAD(image->memory->leaving_frame);
	if (frame <= FRAME_MAY_LEAVE)
		return;
	if (!image->begun)
		receiver->is_pressed = true;
	else if (image->process && !image->process->may_leave)
		image->process->leaving_frame = frame;
	else
		agent_image_let_leave(image);
}

static struct error *look_at_image(struct receiver *receiver, struct agent_image *image,
				   struct look *look)
{
	struct ring_area *area = preload_ring_area(image->memory);
	uint32_t rings = LOAD(area->rings_used);
	/* An agent that finds `closed` set stops without a word. */
	if (rings > MAX_RINGS || (LOAD(image->memory->closed) && !image->dismissed))
		return receiver_give_up_on(receiver, image);
	while (image->streams.count < rings)
		TRY(add_stream(image));

	uint64_t backlog = 0;
	VECTOR_FOR_EACH(entry, &image->streams) {
		struct stream *stream = *entry;
		uint64_t pending = image->ended ? 0 : LOAD(stream->ring.control->pending_release);
		if (pending > look->oldest_pending)
			receiver->stamp_limit = MIN(receiver->stamp_limit, pending);
		else if (pending)
			stream->passed_release = pending;
		if (!ring_look(&stream->ring))
			return receiver_give_up_on(receiver, image);
		backlog += ring_backlog(&stream->ring);
	}
	/* A ticket that is left over would pass for a thread that waits for the recorder. */
	image->has_new_room |= !backlog && wakeup_is_awaited(&area->has_room);
	allow_spare_blocks(receiver, image, look);
	adapt_interval(receiver, image, backlog);
	attend_to_leaving(receiver, image);
	TRY(hear_of_children(receiver, image));
	TRY(receiver_warn_of_late_hooks(receiver, image));
	TRY(receiver_report_unseen(receiver, image, image->memory));
	return receiver_report_loss(receiver, image);
}

void receiver_beat(struct receiver *receiver, uint64_t time)
{
	receiver->last_beat = time;
	/* Rings that are no longer read get no beat, in case `closed` is overwritten too. */
	VECTOR_FOR_EACH(image, &receiver->images) {
		if ((*image)->memory && !(*image)->broken)
			STORE((*image)->memory->heartbeat, time);
	}
}

struct error *receiver_look(struct receiver *receiver, bool while_running)
{
	struct agent_clock *clock = &receiver->clock;
	receiver->previous_look = clock->latest.time;
	agent_clock_update(clock);
	receiver->stamp_limit = clock->latest.stamp;
	receiver->interval = MIN(2 * receiver->interval, CALM_INTERVAL);
	receiver->is_pressed = false;

	TRY(receiver->hear(receiver));
	receiver_beat(receiver, clock->latest.time);
	uint64_t budget = receiver->buffer_blocks * BUFFERS_IN_BUDGET;
	struct look look = {
		.oldest_pending = while_running ? agent_clock_stamp_at(clock, clock->latest.time -
										      MAX_PENDING)
						: UINT64_MAX,
		.share = howmany(budget - MIN(budget, receiver->spent_blocks),
				 MAX(receiver->sharers, 1)),
	};
	VECTOR_FOR_EACH(entry, &receiver->images) {
		struct agent_image *image = *entry;
		if (image->memory && !image->broken)
			TRY(look_at_image(receiver, image, &look));
		else if (image->remains && !image->broken && !while_running)
			TRY(receiver_report_unseen(receiver, image, image->remains));
	}
	receiver->spent_blocks = look.spent_blocks;
	receiver->sharers = look.image_count;
	receiver->interval = MAX(receiver->interval, BUSY_INTERVAL);
	uint64_t slack =
		clock->latest.stamp - agent_clock_stamp_at(clock, clock->latest.time - MILLISECOND);
	receiver->stamp_bound = agent_clock_stamp(clock) + slack;
	return NULL;
}
