#include "recorder/agent/engine/events.h"

/* The interrupted thread may have been anywhere in the engine, so its state may be half changed. */
static void appoint(struct thread *deputy, const struct thread *thread)
{
	*deputy = *thread;
	deputy->state = THREAD_OUTSIDE;
	deputy->writer = NULL;
	deputy->keeps_writer = false;
	deputy->exiting = true;
	deputy->is_deputy = true;
	if (deputy->revision != LOAD(own.revision))
		deputy->key = 0;
	if (!deputy->stack_high)
		deputy->stack_low = 0;
}

static void dismiss(const struct thread *deputy, struct thread *thread)
{
	thread->last_stamp = MAX(thread->last_stamp, deputy->last_stamp);
}

void deputy_record_new(struct thread *thread, const struct frame_record *frame,
		       enum record_kind kind, uintptr_t address, size_t size, uintptr_t replaces)
{
	struct thread deputy;
	appoint(&deputy, thread);
	record_with_stack(&deputy, frame, kind, address, size, replaces);
	dismiss(&deputy, thread);
}

void deputy_record_free(struct thread *thread, uintptr_t block)
{
	struct thread deputy;
	appoint(&deputy, thread);
	record_free(&deputy, block);
	dismiss(&deputy, thread);
}

struct release deputy_begin_release(struct thread *thread)
{
	struct thread deputy;
	appoint(&deputy, thread);
	struct release release = begin_release(&deputy);
	release.by_deputy = true;
	dismiss(&deputy, thread);
	return release;
}
