/* The user heap, seen from inside the command by libreel-heap.so. */
#include <errno.h>
#include <inttypes.h>
#include <sys/random.h>

#include "common/units.h"
#include "recorder/agent/machine.h"
#include "recorder/agent/program.h"
#include "recorder/sources/heap_agent/method.h"
#include "recorder/sources/heap_agent/preload.h"
#include "recorder/sources/source.h"
#include "recorder/system/clock.h"

/* It lasts a busy thread while the recorder compresses a chunk. */
#define DEFAULT_RING_SIZE (4 * MIB)

static bool is_wanted(const struct recording *recording)
{
	return recording->config->sources & SOURCE_HEAP && recording->heap.method == VIA_PRELOAD;
}

static struct error *create(struct recording *recording, void **state)
{
	struct preload *preload;
	TRY_ALLOCATE(preload, 1);
	*state = preload;
	*preload = (struct preload){ .recording = recording, .listener = -1, .exit_notices = -1 };
	TRY(catalog_add_string(&recording->catalog, "preload", &recording->header.heap_method));

	uint64_t random[2];
	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		return error_from_errno(errno, "cannot get random bytes");
	const struct record_config *config = recording->config;
	preload->settings = (struct preload_settings){
		.version = PRELOAD_VERSION,
		.socket = random[0],
		.secret = random[1],
		.recorder_uid = geteuid(),
		.sample_interval = config->sample_interval,
		.large_ring_words = SMALL_RING_WORDS,
	};
	while (preload->settings.large_ring_words * sizeof(uint64_t) <
	       (config->buffer_size ?: DEFAULT_RING_SIZE))
		preload->settings.large_ring_words *= 2;
	preload_clock_init(&preload->clock, &preload->settings);
	return preload_listen(preload);
}

static void destroy(void *state)
{
	struct preload *preload = state;
	close_at_exit(&preload->listener);
	VECTOR_FOR_EACH(caller, &preload->callers)
		close(*caller);
	VECTOR_FOR_EACH(image, &preload->images)
		preload_image_destroy(preload, *image);
	close_at_exit(&preload->exit_notices);
	vector_deinit(&preload->callers);
	vector_deinit(&preload->images);
	vector_deinit(&preload->merge);
	map_deinit(&preload->warned);
	free(preload);
}

static int prepare_command(void *state)
{
	const struct preload *preload = state;
	char library[PATH_MAX];
	if (preload->recording->heap.obstacle > OBSTACLE_OWN_ALLOCATOR)
		return 0;
	if (!find_preload_library(library))
		return ELIBACC;

	uint64_t values[PRELOAD_SETTING_COUNT];
	memcpy(values, &preload->settings, sizeof(values));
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
	struct preload *preload = state;
	const struct record_config *config = preload->recording->config;
	return preload->recording->heap.obstacle
		       ? preload_warn_unseen(preload, config->target.command[0],
					     obstacle_text(preload->recording->heap.obstacle))
		       : NULL;
}

static struct error *notice(void *state, const struct process_change *change)
{
	struct preload *preload = state;
	if (change->kind != PROCESS_RETIRED)
		return NULL;
	VECTOR_FOR_EACH(image, &preload->images) {
		if ((*image)->process == change->process)
			(*image)->process = NULL;
	}
	return NULL;
}

static struct error *update(void *state)
{
	return preload_look(state, true);
}

static struct error *release(void *state, uint64_t until)
{
	struct preload *preload = state;
	TRY(preload_merge(preload, until));
	return preload_close_images(preload, MIN(until, preload->clock.latest.time));
}

static struct error *stop(void *state, uint64_t time)
{
	struct preload *preload = state;
	TRY(preload_look(preload, false));
	preload->stamp_limit = preload_clock_stamp_at(&preload->clock, time);
	close(take_descriptor(&preload->listener));
	VECTOR_FOR_EACH(image, &preload->images) {
		if ((*image)->memory)
			STORE((*image)->memory->closed, true);
	}
	return NULL;
}

static struct error *finish(void *state)
{
	struct preload *preload = state;
	struct recording *recording = preload->recording;
	const struct record_config *config = recording->config;
	TRY(processes_write_exits(&recording->processes, UINT64_MAX));
	TRY(release(preload, preload_clock_time_at(&preload->clock, preload->stamp_limit)));
	if (!preload->was_greeted && !preload->recording->heap.obstacle)
		return preload_warn_unseen(preload, config->target.command[0],
					   "nothing was heard from " PRELOAD_LIBRARY " in it");
	if (preload->allocations || config->sample_interval || preload->recording->heap.obstacle)
		return NULL;
	return recording_warn(recording, SOURCE_HEAP, NULL,
			      "no allocation was seen: the target made none, or has an allocator "
			      "of its own");
}

const struct source_type preload_heap_source = {
	.source = SOURCE_HEAP,
	.is_wanted = is_wanted,
	.create = create,
	.destroy = destroy,
	.prepare_command = prepare_command,
	.start = start,
	.notice = notice,
	.update = update,
	.release = release,
	.stop = stop,
	.finish = finish,
};
