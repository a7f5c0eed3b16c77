/* The user heap, seen from inside the command by libreel-heap.so. */
#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>

#include "common/units.h"
#include "recorder/agent/program.h"
#include "recorder/sources/heap_agent/config.h"
#include "recorder/sources/heap_agent/method.h"
#include "recorder/sources/heap_agent/receiver.h"
#include "recorder/sources/source.h"

/* This holds what a busy thread writes while the recorder compresses a chunk. */
#define DEFAULT_RING_SIZE (4 * MIB)

static struct error *create(void *state, const struct source_context *context)
{
	struct receiver *receiver = state;
	const struct agent_config *config = context->config;
	struct pipeline *pipeline = context->pipeline;
	*receiver = (struct receiver){ pipeline,
				       &context->targets->processes,
				       &context->targets->launch,
				       context->poller,
				       &context->targets->survivors,
				       .feeds_processes = !context->targets->watcher,
				       .obstacle = config->obstacle,
				       .callers = NO_CALLERS,
				       .exit_notices = -1 };
	TRY(catalog_add_string(&pipeline->catalog, "preload", &pipeline->header.heap_method));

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
		.tried_filters = count_filters_that_allow_patches(),
		.counts_allocator = config->counts_allocator,
		.procfs_device = procfs.st_dev,
		.sample_interval = pipeline->header.sample_interval,
		.block_count = MAX_RINGS + receiver->buffer_blocks * BUFFERS_IN_BUDGET,
	};
	struct strays *strays = &receiver->survivors->strays;
	if (receiver->feeds_processes)
		snprintf(strays->mark, sizeof(strays->mark), "%" PRIx64, receiver->settings.socket);
	agent_clock_init(&receiver->clock, &receiver->settings);
	return receiver_listen(receiver, config->open_files);
}

static void destroy(void *state)
{
	struct receiver *receiver = state;
	callers_close(&receiver->callers);
	VECTOR_FOR_EACH(image, &receiver->images)
		agent_image_destroy(*image);
	close_if_open(&receiver->exit_notices);
	vector_deinit(&receiver->images);
	vector_deinit(&receiver->merge);
	map_deinit(&receiver->warned);
}

static int prepare_command(void *state)
{
	const struct receiver *receiver = state;
	char library[PATH_MAX];
	if (obstacle_bars_agent(receiver->obstacle))
		return 0;
	if (!find_preload_library(library))
		return ELIBACC;

	uint64_t values[PRELOAD_SETTING_COUNT];
	memcpy(values, &receiver->settings, sizeof(values));
	struct buffer settings CLEANUP(buffer_deinit) = { 0 };
	for (size_t index = 0; index < PRELOAD_SETTING_COUNT; index++)
		buffer_printf(&settings, "%" PRIx64 ",", values[index]);
	const char *old_list = getenv("LD_PRELOAD") ?: "";
	char *list AUTO_FREE = malloc(strlen(library) + strlen(old_list) + sizeof(":"));
	if (!list || settings.failed)
		return ENOMEM;
	preload_list_write(list, library, old_list);
	return setenv("LD_PRELOAD", list, true) ||
			       setenv(PRELOAD_VARIABLE, (const char *)settings.bytes, true)
		       ? errno
		       : 0;
}

static struct error *start(void *state)
{
	struct receiver *receiver = state;
	/* The agent itself names the functions that it cannot patch. */
	if (!receiver->obstacle || obstacle_is_for_patches(receiver->obstacle))
		return NULL;
	return receiver_warn_unseen(receiver, receiver->launch->name,
				    obstacle_text(receiver->obstacle));
}

static struct error *notice(void *state, const struct process_change *change)
{
	struct receiver *receiver = state;
	if (change->kind != PROCESS_RETIRED)
		return NULL;
	VECTOR_FOR_EACH(image, &receiver->images) {
		if ((*image)->process == change->process)
			(*image)->process = NULL;
	}
	return NULL;
}

static struct error *update(void *state, struct round_wishes *wishes)
{
	struct receiver *receiver = state;
	TRY(receiver_look(receiver, true));
	uint64_t complete_until = agent_clock_time_at(&receiver->clock, receiver->stamp_limit);
	wishes->complete_until = MIN(wishes->complete_until, complete_until);
	wishes->longest_sleep = MIN(wishes->longest_sleep, receiver->interval);
	wishes->is_pressed |= receiver->is_pressed;
	return NULL;
}

static struct error *read_cost(void *state, uint64_t target_time, struct source_cost *cost)
{
	receiver_read_cost(state, &preload_prices, target_time, cost);
	return NULL;
}

static struct error *release(void *state, uint64_t until)
{
	struct receiver *receiver = state;
	TRY(receiver_merge(receiver, until));
	return receiver_close_images(receiver, MIN(until, receiver->clock.latest.time));
}

static struct error *stop(void *state, uint64_t time)
{
	struct receiver *receiver = state;
	(void)time;
	TRY(receiver_look(receiver, false));
	callers_close(&receiver->callers);
	VECTOR_FOR_EACH(image, &receiver->images) {
		if ((*image)->memory)
			agent_image_dismiss(*image);
	}
	return NULL;
}

static struct error *finish(void *state)
{
	struct receiver *receiver = state;
	struct pipeline *pipeline = receiver->pipeline;
	TRY(receiver_sum_up_unseen(receiver));
	bool is_silent = !receiver->was_greeted && !receiver->obstacle;
	if (is_silent && launch_ended_as_loader_does(receiver->launch))
		return receiver_warn_unstarted(receiver, receiver->launch->name);
	if (is_silent)
		return receiver_warn_unseen(receiver, receiver->launch->name,
					    "nothing was heard from " PRELOAD_LIBRARY " in it");
	if (receiver->allocations || pipeline->header.sample_interval || receiver->obstacle)
		return NULL;
	return pipeline_warn(pipeline, SOURCE_HEAP, EVERY_PROCESS,
			     "no allocation was seen: the target made none, or has an allocator "
			     "of its own");
}

const struct source_type agent_heap_source = {
	.state_size = sizeof(struct receiver),
	.create = create,
	.destroy = destroy,
	.prepare_command = prepare_command,
	.start = start,
	.notice = notice,
	.update = update,
	.cost = read_cost,
	.release = release,
	.stop = stop,
	.finish = finish,
};
