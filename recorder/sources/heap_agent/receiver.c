/* What a source does with its receiver, however the agent has come into the targets. */
#include <errno.h>
#include <sys/random.h>

#include "common/units.h"
#include "recorder/sources/heap_agent/config.h"
#include "recorder/sources/heap_agent/receiver.h"

/* This holds what a busy thread writes while the recorder compresses a chunk. */
#define DEFAULT_RING_SIZE (4 * MIB)

struct error *receiver_init(struct receiver *receiver, const struct source_context *context,
			    const char *method, struct error *(*hear)(struct receiver *receiver))
{
	const struct agent_config *config = context->config;
	struct pipeline *pipeline = context->pipeline;
	*receiver = (struct receiver){ pipeline,
				       &context->targets->processes,
				       &context->targets->launch,
				       context->poller,
				       &context->targets->survivors,
				       hear,
				       .takes_code = !context->targets->watcher,
				       .callers = NO_CALLERS,
				       .exit_notices = -1 };
	TRY(catalog_add_string(&pipeline->catalog, method, &pipeline->header.heap_method));

	pipeline->header.has_python_objects = config->python_objects;

	uint64_t random[2];
	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return error_from_errno(errno, "cannot get random bytes");
	struct stat procfs = { 0 };
	stat("/proc/self", &procfs);
	receiver->buffer_blocks =
		(config->ring_size ?: DEFAULT_RING_SIZE) / (RING_BLOCK_WORDS * sizeof(uint64_t));
	receiver->settings = (struct preload_settings){
		.version = PRELOAD_VERSION,
		.socket = random[0],
		.secret = random[1],
		.recorder_uid = geteuid(),
		.recorder_pid = getpid(),
		.procfs_device = procfs.st_dev,
		.sample_interval = pipeline->header.sample_interval,
		.scans = config->scans,
		.python_objects = config->python_objects,
		.block_count = MAX_RINGS + receiver->buffer_blocks * BUFFERS_IN_BUDGET,
	};
	agent_clock_init(&receiver->clock, &receiver->settings);
	return NULL;
}

void receiver_deinit(struct receiver *receiver)
{
	callers_close(&receiver->callers);
	VECTOR_FOR_EACH(image, &receiver->images)
		agent_image_destroy(*image);
	close_if_open(&receiver->exit_notices);
	vector_deinit(&receiver->images);
	vector_deinit(&receiver->merge);
	map_deinit(&receiver->warned);
}

struct error *receiver_update(struct receiver *receiver, struct round_wishes *wishes)
{
	TRY(receiver_look(receiver, true));
	uint64_t complete_until = agent_clock_time_at(&receiver->clock, receiver->stamp_limit);
	wishes->complete_until = MIN(wishes->complete_until, complete_until);
	wishes->longest_sleep = MIN(wishes->longest_sleep, receiver->interval);
	wishes->is_pressed |= receiver->is_pressed;
	return NULL;
}

struct error *receiver_release(struct receiver *receiver, uint64_t until)
{
	TRY(receiver_merge(receiver, until));
	return receiver_close_images(receiver, MIN(until, receiver->clock.latest.time));
}

static void mark_stream(const struct stream *stream, struct catalog_marks *marks)
{
	catalog_mark(marks, TABLE_THREADS, stream->thread);
	for (uint32_t slot = 0; slot < stream->slot_count; slot++)
		catalog_mark(marks, TABLE_STACKS, stream->slots[slot].stack);
	for (size_t depth = 0; depth < ARRAY_LENGTH(stream->path); depth++)
		catalog_mark(marks, TABLE_STACKS, stream->path[depth]);
}

void receiver_mark_rows(const struct receiver *receiver, struct catalog_marks *marks)
{
	VECTOR_FOR_EACH(image, &receiver->images) {
		VECTOR_FOR_EACH(stream, &(*image)->streams)
			mark_stream(*stream, marks);
	}
}

struct error *receiver_stop(struct receiver *receiver)
{
	TRY(receiver_look(receiver, false));
	callers_close(&receiver->callers);
	VECTOR_FOR_EACH(image, &receiver->images) {
		if ((*image)->memory)
			agent_image_dismiss(*image);
	}
	return receiver_warn_of_absent_hooks(receiver);
}
