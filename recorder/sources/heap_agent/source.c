/* The user heap, seen from inside the command by libreel-heap.so. */
#include <errno.h>
#include <inttypes.h>

#include "recorder/agent/patches/policy.h"
#include "recorder/agent/program.h"
#include "recorder/sources/heap_agent/config.h"
#include "recorder/sources/heap_agent/method.h"
#include "recorder/sources/heap_agent/receiver.h"
#include "recorder/sources/source.h"

static struct error *create(void *state, const struct source_context *context)
{
	struct receiver *receiver = state;
	const struct agent_config *config = context->config;
	TRY(receiver_init(receiver, context, "preload", receiver_update_images));
	receiver->feeds_processes = receiver->takes_code;
	receiver->obstacle = config->obstacle;
	receiver->settings.tried_filters = count_survived_filters(policy_try);
	receiver->settings.counts_allocator = config->counts_allocator;
	struct strays *strays = &receiver->survivors->strays;
	if (receiver->feeds_processes)
		snprintf(strays->mark, sizeof(strays->mark), "%" PRIx64, receiver->settings.socket);
	return receiver_listen(receiver, config->open_files);
}

static void destroy(void *state)
{
	receiver_deinit(state);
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
	return receiver_update(state, wishes);
}

static struct error *read_cost(void *state, uint64_t target_time, struct source_cost *cost)
{
	receiver_read_cost(state, &preload_prices, target_time, cost);
	return NULL;
}

static struct error *release(void *state, uint64_t until)
{
	return receiver_release(state, until);
}

static struct error *stop(void *state, uint64_t time UNUSED)
{
	return receiver_stop(state);
}

static struct error *finish(void *state)
{
	struct receiver *receiver = state;
	TRY(receiver_sum_up_unseen(receiver));
	bool is_silent = !receiver->was_greeted && !receiver->obstacle;
	if (is_silent && launch_ended_as_loader_does(receiver->launch))
		return receiver_warn_unstarted(receiver, receiver->launch->name);
	if (is_silent)
		return receiver_warn_unseen(receiver, receiver->launch->name,
					    "nothing was heard from " PRELOAD_LIBRARY " in it");
	return receiver->obstacle ? NULL : receiver_warn_if_silent(receiver);
}

static void mark_rows(void *state, struct catalog_marks *marks)
{
	receiver_mark_rows(state, marks);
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
	.mark_rows = mark_rows,
	.stop = stop,
	.finish = finish,
};
