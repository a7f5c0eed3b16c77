#include "recorder/agent/hooks/host.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <sys/single_threaded.h>

#include "recorder/agent/engine/writer.h"
#include "recorder/agent/hooks/environment.h"
#include "recorder/agent/hooks/next.h"

/* For a higher key, pthread_setspecific would call the target's allocator. */
enum { KEYS_IN_PLACE = 32 };

_Thread_local struct hooked_thread self;
const char *host_library;

/* It points at the count of arguments. `environ` is not set until libc's constructor has run. */
extern void *__libc_stack_end;

static pthread_key_t exit_key;

static void on_thread_exit(void *thread)
{
	writer_end_thread(thread);
}

static bool watch_exit(struct thread *thread)
{
	return exit_key < KEYS_IN_PLACE && pthread_setspecific(exit_key, thread) == 0;
}

static bool start_engine(void)
{
	struct host host = { .single_threaded = &__libc_single_threaded,
			     .clock_gettime = next[NEXT_CLOCK_GETTIME],
			     .watch_exit = watch_exit,
			     .arguments = (char *const *)__libc_stack_end + 1,
			     .main_stack_top = (uintptr_t)__libc_stack_end };
	char *const *environment = host.arguments;
	while (*environment++)
		continue;
	struct preload_settings settings;
	struct dl_find_object library;
	if (!environment_read_settings(environment, &settings) ||
	    _dl_find_object(&session, &library) != 0)
		return false;
	host_library = library.dlfo_link_map->l_name;
	return pthread_key_create(&exit_key, on_thread_exit) == 0 &&
	       session_start(&self.thread, &settings, &host);
}

void host_start(void)
{
	static bool started;

	if (started)
		return;
	started = true;
	int saved = errno;
	next_look_up();
	if (start_engine()) {
		/* Other allocators make nested calls, which only the slow path recognises. */
		if (next_is_glibc())
			session.fast_path_interval = session.settings.sample_interval;
		session.skips_frees = session.fast_path_interval;
	} else {
		session_stop();
	}
	errno = saved;
}
