/* What the hooks of --python-objects need. Python may call them long after a recording. */
#include "recorder/agent/calls/python_calls.h"
#include "recorder/agent/injected/threads.h"

/* The linker defines this. The registry's page comes after the variables, and is never zeroed. */
extern HIDDEN char _end[];

static_assert(PLACE_OF_PYTHON_HOOKS + sizeof(struct python_hooks) <= PLACE_OF_MORE_THREADS,
	      "they fit");

struct python_hooks *host_python_hooks(void)
{
	return (void *)(roundup((uintptr_t)_end, MACHINE_LARGEST_PAGE) + PLACE_OF_PYTHON_HOOKS);
}

struct caller *host_enter(void)
{
	struct known_thread *thread = LOAD(orders.lobby) ? threads_enter() : NULL;
	if (!thread)
		return NULL;
	if (UNLIKELY(!host_has_recorder()))
		session_stop();
	return &thread->caller;
}

void host_leave(struct caller *caller)
{
	thread_leave((void *)((char *)caller - offsetof(struct known_thread, caller)));
}
