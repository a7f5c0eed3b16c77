#include "recorder/agent/hooks/host.h"

#include <errno.h>
#include <unistd.h>

#include "recorder/agent/calls/python_calls.h"
#include "recorder/agent/engine/connection.h"
#include "recorder/agent/engine/symbols.h"
#include "recorder/agent/engine/writer.h"
#include "recorder/agent/hooks/environment.h"
#include "recorder/agent/hooks/next.h"

/* For a higher key, pthread_setspecific would call the target's allocator. */
enum { KEYS_IN_PLACE = 32 };

_Thread_local struct caller self;
const char *host_library;
const struct link_map *agent_module;

/* The linker defines these. */
extern HIDDEN const char __ehdr_start[], __etext[];

static pthread_key_t exit_key = KEYS_IN_PLACE;

static void on_thread_exit(void *thread)
{
	exec_memory_reclaim();
	thread_stack_notice_exit();
	writer_end_thread(thread);
}

bool host_shares_module(uint64_t code, const void *function)
{
	const struct link_map *module = module_at((const void *)code);
	return module && module == module_at(function);
}

struct python_hooks *host_python_hooks(void)
{
	static struct python_hooks hooks;
	return &hooks;
}

struct caller *host_enter(void)
{
	return &self;
}

void host_leave(UNUSED struct caller *caller)
{
}

bool host_sees_exits(void)
{
	return exit_key < KEYS_IN_PLACE;
}

bool host_watch_exit(struct thread *thread)
{
	if (host_sees_exits())
		return pthread_setspecific(exit_key, thread) == 0;
	/* If the main thread exits before the others, that costs one writer. */
	return thread->tid == session.pid;
}

/*
 * The count of arguments on the stack, or NULL. glibc does not set `environ` until its constructor
 * has run, while musl sets it before any other code runs.
 */
static const uintptr_t *find_start_of_stack(void)
{
	const uintptr_t *word = (const uintptr_t *)environ;
	const uintptr_t *lowest = &__libc_stack_end ? __libc_stack_end : NULL;
	if (lowest) {
		for (word = lowest + 1; *word++;)
			continue;
	}
	if (!word)
		return NULL;
	/* A loader that was run as a command may have put a new count over its own arguments. */
	word -= 2;
	for (uintptr_t count = 0; *word != count && word != lowest; count++)
		word--;
	return word;
}

static bool start_engine(void)
{
	const uintptr_t *stack = find_start_of_stack();
	if (!stack || !getauxval)
		return false;
	/* AT_BASE is 0 if the loader was run as a command, and so lies below the program. */
	struct host host = { .courier = &socket_courier,
			     .single_threaded = &__libc_single_threaded,
			     .clock_gettime = next[NEXT_CLOCK_GETTIME],
			     .watch_exit = host_watch_exit,
			     .find_module = modules_find,
			     .arguments = (char *const *)stack + 1,
			     .program_code = getauxval(AT_BASE) ? 0 : getauxval(AT_ENTRY),
			     .main_stack_top = (uintptr_t)stack,
			     .code_start = (uintptr_t)__ehdr_start,
			     .code_size = (uintptr_t)__etext - (uintptr_t)__ehdr_start,
			     .python_hooks = python_calls_prepare() };
	char *const *environment = host.arguments;
	while (*environment++)
		continue;
	struct preload_settings settings;
	if (!environment_read_settings(environment, &settings))
		return false;
	if (pthread_key_create)
		pthread_key_create(&exit_key, on_thread_exit);
	return session_start(&self.thread, &settings, &host);
}

void host_start(void)
{
	static bool started;

	if (started)
		return;
	started = true;
	int saved = errno;
	hardware_capabilities = getauxval ? getauxval(AT_HWCAP) : 0;
	agent_module = modules_init();
	host_library = agent_module->l_name;
	next_look_up();
	if (start_engine()) {
		/* Other allocators make nested calls, which only the slow path recognises. */
		if (next_is_glibc())
			session.fast_path_interval = session.settings.sample_interval;
		session.takes_short_path = next_is_glibc() && !session.settings.sample_interval &&
					   session.settings.counts_cycles;
		session.skips_frees = session.fast_path_interval != 0;
	} else {
		session_stop();
	}
	errno = saved;
}
