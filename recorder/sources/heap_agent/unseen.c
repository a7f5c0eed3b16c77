/* Says what the agents could not record: programs, processes and events, each with its cause. */
#include <errno.h>

#include "common/units.h"
#include "recorder/sources/heap_agent/method.h"
#include "recorder/sources/heap_agent/receiver.h"
#include "recorder/system/clock.h"

#define UPROBES_MAY_SEE_IT "--via uprobe, as root, may see it"

static struct error *warn_once(struct receiver *receiver, const char *program, const char *cause,
			       const char *advice, struct map_entry **seen)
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
	return pipeline_warn(receiver->pipeline, SOURCE_HEAP, EVERY_PROCESS,
			     "the heap of %s is unseen: %s; %s", program, cause, advice);
}

struct error *receiver_warn_unseen(struct receiver *receiver, const char *program,
				   const char *cause)
{
	struct map_entry *seen;
	return warn_once(receiver, program, cause, UPROBES_MAY_SEE_IT, &seen);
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
	struct map_entry *seen;
	TRY(warn_once(receiver, name, excuse.cause ?: other, excuse.advice, &seen));
	seen->value++;
	return NULL;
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
		TRY(receiver_warn_unseen(receiver, program, obstacle_text(obstacle)));
	}
	if ((int32_t)(count - image->unseen_count) <= 0)
		return NULL;
	image->unseen_count = count;
	return receiver_warn_unseen(receiver, "further programs", "there were too many to name");
}

struct error *receiver_report_loss(struct receiver *receiver, struct agent_image *image)
{
	static const char *const reasons[LOSS_CAUSE_COUNT] = {
		[LOSS_INTERRUPTED] = "signal handlers made them while their threads were recording "
				     "others; " UPROBES_MAY_SEE_IT,
		[LOSS_STALLED] = "the recorder was stopped, or its output blocked, for over a "
				 "second; a larger --buffer-size bridges a longer stall",
		[LOSS_CRAMPED] = "the recorder stalled for over a second, and the process's limits "
				 "left no room for larger buffers; raise ulimit -v, -d, -f or -l",
		[LOSS_NO_TURN] =
			"threads had to share a buffer, and the one that had it did not run; "
			"with fewer than 960 threads, raise ulimit -v, -d, -f or -l",
		[LOSS_NO_MEMORY] = "the process had no memory left to record with; raise ulimit -v "
				   "or -d",
	};

	for (int cause = 0; cause < LOSS_CAUSE_COUNT; cause++) {
		uint64_t lost = LOAD(image->memory->lost[cause]);
		if (lost <= image->lost[cause])
			continue;
		uint64_t count = MIN(lost - image->lost[cause], UINT32_MAX);
		image->lost[cause] += count;
		TRY(pipeline_add_loss(receiver->pipeline, SOURCE_HEAP, agent_image_thread(image),
				      receiver->previous_look, clock_now(), count, reasons[cause]));
	}
	return NULL;
}
