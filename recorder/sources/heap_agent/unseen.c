/* Says what the agents could not record: programs, processes and events, each with its cause. */
#include <errno.h>

#include "common/units.h"
#include "recorder/sources/heap_agent/method.h"
#include "recorder/sources/heap_agent/receiver.h"
#include "recorder/system/clock.h"

#define UPROBES_MAY_SEE_IT "--via uprobe, as root, may see it"

#define UPROBES_MAY_SEE_THEM "--via uprobe, as root, may see them"
#define HEAP_UNSEEN "the heap of %s is unseen: %s; %s"
#define CALLS_UNSEEN "%s are unseen: %s; %s"

static struct error *warn_once(struct receiver *receiver, const char *format, const char *program,
			       const char *cause, const char *advice, struct map_entry **seen)
{
	struct catalog *catalog = receiver->processes->catalog;
	uint32_t program_id;
	uint32_t cause_id;
	TRY(catalog_add_string(catalog, program, &program_id));
	TRY(catalog_add_string(catalog, cause, &cause_id));
	uint64_t key = (uint64_t)program_id << 32 | cause_id;
	if ((*seen = map_find(&receiver->warned, key)))
		return NULL;
	TRY(map_insert(&receiver->warned, key, seen));
	return pipeline_warn(receiver->pipeline, SOURCE_HEAP, EVERY_PROCESS, format, program, cause,
			     advice);
}

struct error *receiver_warn_unseen(struct receiver *receiver, const char *program,
				   const char *cause)
{
	struct map_entry *seen;
	return warn_once(receiver, HEAP_UNSEEN, program, cause, UPROBES_MAY_SEE_IT, &seen);
}

struct error *receiver_warn_unseen_with(struct receiver *receiver, const char *program,
					const char *cause, const char *advice)
{
	struct map_entry *seen;
	TRY(warn_once(receiver, HEAP_UNSEEN, program, cause, advice, &seen));
	seen->value++;
	return NULL;
}

struct error *receiver_warn_unseen_calls(struct receiver *receiver, const char *calls,
					 const char *cause)
{
	struct map_entry *seen;
	receiver->pipeline->lacks_heap_calls = true;
	return warn_once(receiver, CALLS_UNSEEN, calls, cause, UPROBES_MAY_SEE_THEM, &seen);
}

struct error *receiver_warn_if_silent(struct receiver *receiver)
{
	if (receiver->allocations || receiver->settings.sample_interval || receiver->pipeline->lost)
		return NULL;
	return pipeline_warn(receiver->pipeline, SOURCE_HEAP, EVERY_PROCESS, NOTE_OF_SILENCE "%s",
			     receiver->processes->lacks_children
				     ? SILENCE_OF_PARENTS
				     : "the target made none, or has an allocator of its own");
}

struct error *receiver_warn_unstarted(struct receiver *receiver, const char *program)
{
	struct map_entry *seen;
	return warn_once(receiver, HEAP_UNSEEN, program, "it ended before it had started up",
			 "see whether it lacks a library", &seen);
}

struct excuse {
	const char *cause; /* NULL if there is only the errno value to tell */
	const char *advice;
};

static struct excuse explain(int failure)
{
	switch (failure) {
	case ETIMEDOUT:
		return (struct excuse){
			"it started while the recorder was stopped or stalled",
			"more can queue for it with a higher ulimit -n, up to net.core.somaxconn"
		};
	case EAGAIN:
		return (struct excuse){ "it started while the recorder was stopped or stalled",
					"1,024 notes of forks can wait for it" };
	case EUSERS:
		return (struct excuse){ "too many processes of its family were being recorded",
					"there is room for 16,384, or fewer under ulimit -f" };
	case EFBIG:
		return (struct excuse){ "its limit on file size is too low for the memory that it "
					"would share with the recorder",
					"raise ulimit -Hf to 160 KiB" };
	case ENOMEM:
		return (struct excuse){
			"it has no room for the memory that it would share with the "
			"recorder",
			"raise ulimit -v"
		};
	case EMFILE:
	case ENFILE:
		return (struct excuse){ obstacle_text(OBSTACLE_NO_DESCRIPTOR), "raise ulimit -n" };
	case ETOOMANYREFS:
		return (struct excuse){ "its user has too many descriptors in flight",
					"raise ulimit -n" };
	case FAILURE_RECORDER_DESCRIPTORS:
		return (struct excuse){ "the recorder has run out of descriptors",
					"raise ulimit -Hn" };
	case FAILURE_RECORDER_MAPPINGS:
		return (struct excuse){ "the recorder cannot map its memory",
					"raise the recorder's ulimit -v, or vm.max_map_count" };
	default:
		return (struct excuse){ NULL, UPROBES_MAY_SEE_IT };
	}
}

struct error *receiver_name_unseen_process(struct receiver *receiver, const char *name, int failure)
{
	struct excuse excuse = explain(failure);
	char other[128];
	snprintf(other, sizeof(other), "it shares no memory with the recorder (%s)",
		 strerror(failure));
	return receiver_warn_unseen_with(receiver, name, excuse.cause ?: other, excuse.advice);
}

struct error *receiver_sum_up_unseen(struct receiver *receiver)
{
	const struct catalog *catalog = receiver->processes->catalog;
	MAP_FOR_EACH(entry, &receiver->warned) {
		if (entry->value > 1)
			TRY(pipeline_warn(
				receiver->pipeline, SOURCE_HEAP, EVERY_PROCESS,
				"%s processes of %s went unseen, and all that they forked: %s",
				format_count(entry->value).text,
				catalog_string(catalog, entry->key >> 32),
				catalog_string(catalog, (uint32_t)entry->key)));
	}
	if (!receiver->callers.may_have_missed)
		return NULL;
	return pipeline_warn(receiver->pipeline, SOURCE_HEAP, EVERY_PROCESS,
			     "further processes may be unseen: more started while the recorder was "
			     "stopped or stalled than could leave their names");
}

static const char *advice_for_obstacle(enum obstacle obstacle)
{
	switch (obstacle) {
	case OBSTACLE_32_BIT:
		return "Reel traces only 64-bit programs";
	case OBSTACLE_TOO_LARGE:
	case OBSTACLE_PATCH_TOO_LARGE:
		return "raise ulimit -v";
	case OBSTACLE_NO_DESCRIPTOR:
		return "raise ulimit -n";
	case OBSTACLE_STATIC:
	case OBSTACLE_OTHER_LOADER:
	case OBSTACLE_NO_LIBRARY:
	case OBSTACLE_NO_SOCKET:
	case OBSTACLE_ENVIRONMENT:
		return "--via inject may see it";
	case OBSTACLE_PATCH_THREADS:
	case OBSTACLE_PATCH_OLD_LOADER:
		return "--via inject may see them";
	case OBSTACLE_PYTHON_HOOKED:
		return "turn that off, or start it with PYTHONMALLOC=malloc";
	case OBSTACLE_PATCH_INLINED:
		return "build it without link-time optimisation";
	default:
		return obstacle_is_for_patches(obstacle) ? UPROBES_MAY_SEE_THEM
							 : UPROBES_MAY_SEE_IT;
	}
}

struct error *receiver_report_unseen(struct receiver *receiver, struct agent_image *image,
				     struct preload_memory *memory)
{
	uint32_t count = LOAD(memory->unseen_count);
	if ((int32_t)(count - image->unseen_count) <= 0)
		return NULL;
	for (size_t index = 0; index < UNSEEN_SLOTS; index++) {
		struct preload_unseen *slot = &memory->unseen[index];
		uint32_t obstacle = LOAD(slot->obstacle);
		if (!obstacle || obstacle == OBSTACLE_BEING_WRITTEN)
			continue;
		char program[sizeof(slot->program) + 1] = { 0 };
		memcpy(program, slot->program, sizeof(slot->program));
		STORE(slot->obstacle, OBSTACLE_NONE);
		image->unseen_count++;
		receiver->pipeline->lacks_heap_calls |= obstacle_is_for_patches(obstacle);
		struct map_entry *seen;
		TRY(warn_once(
			receiver, obstacle_is_for_patches(obstacle) ? CALLS_UNSEEN : HEAP_UNSEEN,
			program, obstacle_text(obstacle), advice_for_obstacle(obstacle), &seen));
	}
	if ((int32_t)(count - image->unseen_count) <= 0)
		return NULL;
	image->unseen_count = count;
	return receiver_warn_unseen(receiver, "further programs", "there were too many to name");
}

static const char *advice_for_limit(const struct agent_image *image)
{
	static const char *const advice[LIMIT_COUNT] = {
		[LIMIT_UNKNOWN] = "give the process more memory",
		[LIMIT_ADDRESS_SPACE] = "raise ulimit -v",
		[LIMIT_DATA] = "raise ulimit -d",
		[LIMIT_LOCKED_MEMORY] = "raise ulimit -l",
		[LIMIT_FILE_SIZE] = "raise ulimit -Hf",
		[LIMIT_SECCOMP] = "run it without its seccomp filter",
	};

	uint32_t limit = LOAD(image->memory->limit);
	return advice[limit < LIMIT_COUNT ? limit : LIMIT_UNKNOWN];
}

static struct excuse explain_loss(const struct agent_image *image, enum loss_cause cause)
{
	switch (cause) {
	case LOSS_INTERRUPTED:
		return (struct excuse){ "nested signal handlers made them, and there was no room "
					"for further buffers",
					advice_for_limit(image) };
	case LOSS_SEGMENT:
		return (struct excuse){
			"System V segments were attached under a seccomp filter, or "
			"over 4,096 at a time",
			UPROBES_MAY_SEE_IT
		};
	case LOSS_STALLED:
		return (struct excuse){
			"the recorder was stopped, or its output blocked, for over a second",
			"a larger --buffer-size bridges a longer stall"
		};
	case LOSS_CRAMPED:
		return (struct excuse){
			"the recorder was stopped, or its output blocked, for over a "
			"second, and the process had no room for larger buffers",
			advice_for_limit(image)
		};
	case LOSS_NO_TURN:
		return (struct excuse){
			"threads had to share a buffer, and the one that had it was suspended",
			image->streams.count == MAX_RINGS ? "run fewer than 960 threads"
							  : advice_for_limit(image)
		};
	default:
		return (struct excuse){ "the process had no memory left to record with",
					advice_for_limit(image) };
	}
}

struct error *receiver_report_loss(struct receiver *receiver, struct agent_image *image)
{
	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		uint64_t lost = LOAD(image->memory->lost[cause]);
		if (lost <= image->lost[cause])
			continue;
		uint64_t count = MIN(lost - image->lost[cause], UINT32_MAX);
		image->lost[cause] += count;
		struct excuse excuse = explain_loss(image, cause);
		char reason[256];
		snprintf(reason, sizeof(reason), "%s; %s", excuse.cause, excuse.advice);
		TRY(pipeline_add_loss(receiver->pipeline, SOURCE_HEAP, agent_image_thread(image),
				      receiver->previous_look, clock_now(), count, reason));
	}
	return NULL;
}
