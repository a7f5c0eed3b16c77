#include "recorder/agent/injected/host.h"

#include <signal.h>
#include <sys/mman.h>

#include "recorder/agent/calls/python_calls.h"
#include "recorder/agent/engine/patience.h"
#include "recorder/agent/injected/gates.h"
#include "recorder/agent/injected/modules.h"
#include "recorder/agent/injected/notes.h"
#include "recorder/agent/injected/threads.h"

struct orders orders;
struct accounts accounts;

static enum { NOT_STARTED, STARTING, STARTED } progress;
static struct wakeup has_started;

int getpagesize(void)
{
	return (int)orders.page_size;
}

static int ask_kernel_for_time(clockid_t clock, struct timespec *time)
{
	return (int)SYSTEM_CALL(clock_gettime, clock, time);
}

/* threads.c finds out afterwards that a thread has gone. */
static bool watch_exit(UNUSED struct thread *thread)
{
	return true;
}

static void note_mapping(const void *start, size_t size)
{
	uint64_t index = ADD(accounts.mapping_count, 1) - 1;
	if (index < MAX_NOTED_MAPPINGS)
		accounts.mappings[index] = (struct address_range){ (uintptr_t)start, size };
}

static void start_engine(struct thread *thread)
{
	struct host host = { .courier = &lobby_courier,
			     .lease = &orders.lobby->lease,
			     .note_mapping = note_mapping,
			     .single_threaded = orders.single_threaded,
			     .clock_gettime = orders.clock_gettime ?: ask_kernel_for_time,
			     .watch_exit = watch_exit,
			     .find_module = modules_find,
			     .main_stack_top = orders.main_stack_top,
			     .code_start = (uintptr_t)&__ehdr_start,
			     .code_size = (uintptr_t)__etext - (uintptr_t)&__ehdr_start,
			     .python_hooks = python_calls_prepare() };
	SYSTEM_CALL(madvise, known_threads, sizeof(known_threads), MADV_WIPEONFORK);
	SYSTEM_CALL(madvise, gate_lines, sizeof(gate_lines), MADV_WIPEONFORK);
	thunk_on_exception = threads_abandon_call;
	session_start(thread, &orders.settings, &host);
}

/* Signals are blocked meanwhile: a handler that allocated would wait for its own thread. */
static void try_to_start(struct thread *thread)
{
	uint64_t all = UINT64_MAX;
	uint64_t before = 0;
	SYSTEM_CALL(rt_sigprocmask, SIG_BLOCK, &all, &before, sizeof(before));
	if (REPLACE(progress, NOT_STARTED, STARTING)) {
		start_engine(thread);
		STORE(progress, STARTED);
		wakeup_wake(&has_started, INT32_MAX);
	}
	SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof(before));
}

bool host_start(struct thread *thread)
{
	if (LIKELY(LOAD(progress) == STARTED))
		return true;
	/* A child of vfork must not pass for the owner of this memory. */
	if (session.confined || SYSTEM_CALL(getpid) != orders.pid)
		return false;
	try_to_start(thread);
	for (struct patience patience = { 0 };;) {
		uint32_t ticket = wakeup_take_ticket(&has_started);
		if (LOAD(progress) == STARTED || !patience_sleep(&patience, &has_started, ticket))
			return LOAD(progress) == STARTED;
	}
}
