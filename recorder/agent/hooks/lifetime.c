/* Follows a process's start, forks and end, the names of its threads, and its confinement. */
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/old_headers.h"
#include "recorder/agent/calls/confinement.h"
#include "recorder/agent/engine/last_scan.h"
#include "recorder/agent/hooks/last_signals.h"
#include "recorder/agent/hooks/loading.h"
#include "recorder/agent/hooks/nesting.h"

/* Under a seccomp filter the caller might be a child of vfork, but such a one never calls exit. */
static void note_exit(int status, void *is_in_exit)
{
	bool is_own = session.active && session_is_own_process();
	if (is_own)
		STORE(session.memory->exit_status, W_EXITCODE(status & 0xff, 0) + 1);
	if (is_own || (is_in_exit && session.confined))
		last_scan_await();
	if (is_own)
		last_signals_give_way();
}

static void note_quick_exit(UNUSED void *argument)
{
	last_scan_await();
}

/* musl has no on_exit. */
static __attribute__((destructor)) void note_exit_on_musl(void)
{
	if (!on_exit)
		last_scan_await();
}

static void follow_fork(void)
{
	modules_follow_fork();
	session_follow_fork(&self.thread);
}

/* This allocates. The open call makes that a nested one, and so none of the program's. */
static NEVER_INLINE void watch_forks_on_musl(void)
{
	self.call = (struct open_call){ OWN_FRAME, OWN_FRAME->return_address, pthread_atfork };
	pthread_atfork(NULL, NULL, follow_fork);
	self.call.frame = NULL;
}

static __attribute__((constructor)) void start(void)
{
	host_start();
	if (!session.active)
		return;
	if (__register_atfork)
		__register_atfork(NULL, NULL, follow_fork, NULL);
	else if (pthread_atfork)
		watch_forks_on_musl();
	if (__cxa_at_quick_exit && session.settings.scans)
		__cxa_at_quick_exit(note_quick_exit, NULL);
	if (on_exit)
		on_exit(note_exit, &session);
	last_signals_catch();
	loading_start();
}

typedef long variadic_function(long first, ...);

enum { MAX_ARGUMENTS = 6 };

/* Passes on a call of prctl or syscall, which stands for the system call `number`. */
static long pass_on(variadic_function *function, long first, const long *rest, long number,
		    const long *arguments)
{
	if (system_call_confines(number, arguments))
		last_signals_release();
	struct own_change change =
		own_change_begin(&self.thread, number, arguments, program_invocation_name);
	long result = function(first, rest[0], rest[1], rest[2], rest[3], rest[4], rest[5]);
	own_change_end(&self.thread, &change, result);
	return result;
}

/* Takes all six, since arguments that the caller did not give are only passed on. */
static void take_arguments(va_list list, long *arguments)
{
	for (int index = 0; index < MAX_ARGUMENTS; index++)
		arguments[index] = va_arg(list, long);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved

EXPORT void _exit(int status)
{
	note_exit(status, NULL);
	NEXT(EXIT, _exit)(status);
	__builtin_unreachable();
}

EXPORT void _Exit(int status)
{
	_exit(status);
}

EXPORT int pthread_setname_np(pthread_t thread, const char *name)
{
	__typeof__(pthread_setname_np) *function = next_of_threads(NEXT_PTHREAD_SETNAME);
	int result = function ? function(thread, name) : ENOSYS;
	session_refresh_threads(&self.thread);
	return result;
}

EXPORT int prctl(int option, ...)
{
	long arguments[1 + MAX_ARGUMENTS] = { option };
	va_list list;
	va_start(list, option);
	take_arguments(list, arguments + 1);
	va_end(list);
	return (int)pass_on(NEXT(PRCTL, variadic_function), option, arguments + 1, SYS_prctl,
			    arguments);
}

/* Programs reach seccomp(2) through this, as glibc has no wrapper, and often execveat(2) too. */
EXPORT long syscall(long number, ...)
{
	long arguments[MAX_ARGUMENTS];
	va_list list;
	va_start(list, number);
	take_arguments(list, arguments);
	va_end(list);
	if (number == SYS_exit_group)
		note_exit((int)arguments[0], NULL);
	if (number == SYS_execve)
		return execve((void *)arguments[0], (void *)arguments[1], (void *)arguments[2]);
	if (number == SYS_execveat)
		return execveat((int)arguments[0], (void *)arguments[1], (void *)arguments[2],
				(void *)arguments[3], (int)arguments[4]);
	return pass_on(NEXT(SYSCALL, variadic_function), number, arguments, number, arguments);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
