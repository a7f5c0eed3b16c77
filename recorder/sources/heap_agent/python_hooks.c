/* Says when a running Python's objects went unseen, because the agent had yet to hook them. */
#include "common/units.h"
#include "recorder/sources/heap_agent/receiver.h"
#include "recorder/stacks/stack_cache.h"

#define OCCASION "the agent sets its hooks when it first records a call of malloc or mmap"

/* A delay that is shorter is part of attaching. */
#define LEAST_DELAY (250 * MILLISECOND)

static bool awaits_hooks(const struct receiver *receiver, const struct process *process)
{
	return receiver->settings.python_objects && process && process->stacks &&
	       process->stacks->python.runtime && !process->stacks->python.has_hooks &&
	       !process->is_on_uprobes &&
	       catalog_image(receiver->processes->catalog, process->image)->origin ==
		       IMAGE_ATTACHED;
}

struct error *receiver_warn_of_late_hooks(struct receiver *receiver,
					  const struct agent_image *image)
{
	struct process *process = image->process;
	if (!awaits_hooks(receiver, process) || !LOAD(image->memory->python_hooked_at))
		return NULL;
	process->stacks->python.has_hooks = true;
	uint64_t delay = order_trace_time(&receiver->pipeline->order, receiver->clock.latest.time);
	if (delay < LEAST_DELAY)
		return NULL;
	return pipeline_warn(
		receiver->pipeline, SOURCE_HEAP, process->main_thread,
		"Python's small objects were unseen for a time after the attach: " OCCASION);
}

struct error *receiver_warn_of_absent_hooks(struct receiver *receiver)
{
	MAP_FOR_EACH(entry, &receiver->processes->by_pid) {
		const struct process *process = entry->pointer;
		if (awaits_hooks(receiver, process))
			TRY(pipeline_warn(receiver->pipeline, SOURCE_HEAP, process->main_thread,
					  "a Python's small objects are unseen: " OCCASION
					  ", and there was none; record for longer"));
	}
	return NULL;
}
