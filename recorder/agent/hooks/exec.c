/*
 * Takes the agent along into the programs that the target runs, whatever environment it gives
 * them, or tells the recorder why not. This may run in a child of vfork, and on a small stack.
 */
#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/old_headers.h"
#include "recorder/agent/engine/connection.h"
#include "recorder/agent/engine/number_text.h"
#include "recorder/agent/engine/spare_stack.h"
#include "recorder/agent/hooks/environment.h"
#include "recorder/agent/hooks/next.h"
#include "recorder/agent/program.h"

#define PRELOAD "LD_PRELOAD"

/* Where no memory can be mapped, a copy of the environment's pointers goes on the stack. */
enum { MAX_VARIABLES = 4096 };

struct request {
	enum next_function which;
	int descriptor; /* of the program or its folder */
	const char *path;
	char *const *arguments;
	char *const *environment;
	int flags;
	bool spawns;
	pid_t *pid; /* or the pidfd */
	const posix_spawn_file_actions_t *actions;
	const posix_spawnattr_t *attributes;
};

static bool searches_path(enum next_function which)
{
	return which == NEXT_EXECVPE || which == NEXT_POSIX_SPAWNP ||
	       which == NEXT_OLD_POSIX_SPAWNP || which == NEXT_PIDFD_SPAWNP;
}

static int carry_out(const struct request *request, char *const *environment)
{
	void *function = next[request->which];
	if (request->spawns)
		return ((__typeof__(posix_spawn) *)function)(request->pid, request->path,
							     request->actions, request->attributes,
							     request->arguments, environment);
	switch (request->which) {
	case NEXT_EXECVEAT:
		return ((__typeof__(execveat) *)function)(request->descriptor, request->path,
							  request->arguments, environment,
							  request->flags);
	case NEXT_FEXECVE:
		return ((__typeof__(fexecve) *)function)(request->descriptor, request->arguments,
							 environment);
	default:
		return ((__typeof__(execve) *)function)(request->path, request->arguments,
							environment);
	}
}

/* Finds an obstacle that would keep any program, whatever its file, from the recorder. */
static enum obstacle inspect_surroundings(char *const *environment)
{
	if (SYSTEM_CALL(faccessat, AT_FDCWD, host_library, R_OK) != 0)
		return OBSTACLE_NO_LIBRARY;
	if (!connection_is_possible())
		return OBSTACLE_NO_SOCKET;
	return preload_list_inspect(environment_value(environment, PRELOAD) ?: "");
}

struct inspection {
	const struct request *request;
	enum obstacle obstacle;
	bool exists; /* false if the exec is going to fail, as most do while PATH is searched */
};

static NEVER_INLINE void inspect(void *argument)
{
	struct inspection *inspection = argument;
	const struct request *request = inspection->request;
	char found[PATH_MAX];
	const char *path = request->path;
	if (searches_path(request->which)) {
		if (program_find(path, environment_value(environ, "PATH"), found))
			path = found;
	} else if (!path[0]) {
		char *end = found + sizeof(found) - 1;
		*end = '\0';
		path = put_before(put_number_before(end, (unsigned)request->descriptor, 10),
				  "/proc/self/fd/");
	}
	/* A spawn's actions may change the folder, so that the program is found after all. */
	inspection->exists = SYSTEM_CALL(faccessat, request->descriptor, path, X_OK) == 0;
	inspection->obstacle = program_inspect(request->descriptor, path, false)
				       ?: inspect_surroundings(request->environment);
}

static bool is_variable(const char *entry, const char *name)
{
	return environment_value((char *const[]){ (char *)entry, NULL }, name);
}

/* Such a child greets only after its exec, and may have left its parent's group by then. */
static void announce_child(uint32_t pid)
{
	STORE(session.memory->spawned[pid % SPAWNED_SLOTS], pid);
}

/* `memory` has room for three more pointers than there are variables, and then for the list. */
static char **change_environment(char *const *environment, size_t count, bool loads, char *memory)
{
	char **changed = (char **)memory;
	char *list = (char *)(changed + count + 3);
	preload_list_write(stpcpy(list, PRELOAD "="), loads ? host_library : NULL,
			   environment_value(environment, PRELOAD) ?: "");
	char **end = changed;
	for (size_t index = 0; index < count; index++) {
		if (!is_variable(environment[index], PRELOAD) &&
		    !is_variable(environment[index], PRELOAD_VARIABLE))
			*end++ = environment[index];
	}
	if (list[sizeof(PRELOAD)])
		*end++ = list;
	if (loads)
		*end++ = environment_entry;
	*end = NULL;
	return changed;
}

static int run(const struct request *request)
{
	host_start();
	char *const *environment = request->environment;
	if (!request->path || !session_follow_fork(&self.thread) || LOAD(session.memory->closed))
		return carry_out(request, environment);

	size_t count = 0;
	while (environment && environment[count])
		count++;
	size_t size = (count + 3) * sizeof(*environment) + sizeof(PRELOAD "=:") +
		      strlen(host_library) + strlen(environment_value(environment, PRELOAD) ?: "");
	__attribute__((cleanup(exec_memory_unmap))) const struct exec_memory memory =
		exec_memory_map(MAX(size, SPARE_STACK_SIZE));
	struct inspection inspection = { request, OBSTACLE_SECCOMP, true };
	if (memory.bytes)
		run_on_stack(inspect, &inspection, memory.bytes);
	else if (!session.confined)
		run_on_spare_stack(inspect, &inspection);

	const char *settings = environment_value(environment, PRELOAD_VARIABLE);
	bool is_foreign =
		settings && strcmp(settings, environment_entry + sizeof(PRELOAD_VARIABLE)) != 0;
	bool is_too_large = !memory.bytes && count > MAX_VARIABLES;
	enum obstacle obstacle = is_foreign || (is_too_large && !settings) ? OBSTACLE_ENVIRONMENT
									   : inspection.obstacle;
	if (obstacle && inspection.exists)
		session_report_unseen(obstacle, request->path[0] ? request->path : "a program");
	if (is_foreign || is_too_large)
		return carry_out(request, environment);

	/* ldd sets this variable, and would list the agent among the program's libraries. */
	bool only_lists = environment_value(environment, "LD_TRACE_LOADED_OBJECTS");
	bool loads = !obstacle_bars_agent(obstacle) && !only_lists;
	char **changed =
		change_environment(environment, count, loads, memory.bytes ?: alloca(size));

	/* Run as a command, the loader may just answer --list or --verify, and never greet. */
	bool will_greet = loads && !obstacle && !program_is_loader(request->path);
	bool leaves = !request->spawns && session_is_own_process();
	if (leaves)
		STORE(session.memory->leaving, will_greet ? LEAVING_FOR_SEEN : LEAVING_FOR_UNSEEN);
	else if (!request->spawns && !session.confined)
		announce_child(SYSTEM_CALL(getpid));
	int result = carry_out(request, changed);
	if (leaves)
		STORE(session.memory->leaving, 0);
	bool gives_pidfd =
		request->which == NEXT_PIDFD_SPAWN || request->which == NEXT_PIDFD_SPAWNP;
	if (request->spawns && !gives_pidfd && result == 0)
		announce_child(*request->pid);
	return result;
}

static int run_path(enum next_function which, const char *path, char *const *arguments,
		    char *const *environment)
{
	return run(&(struct request){ .which = which,
				      .descriptor = AT_FDCWD,
				      .path = path,
				      .arguments = arguments,
				      .environment = environment });
}

static int run_list(enum next_function which, const char *path, const char *first, va_list list,
		    bool has_environment)
{
	va_list copy;
	va_copy(copy, list);
	size_t count = 0;
	for (const char *argument = first; argument; argument = va_arg(copy, const char *))
		count++;
	va_end(copy);

	char **arguments = alloca((count + 1) * sizeof(*arguments));
	arguments[0] = (char *)first;
	for (size_t index = 1; index <= count; index++)
		arguments[index] = va_arg(list, char *);
	return run_path(which, path, arguments,
			has_environment ? va_arg(list, char *const *) : environ);
}

/* libc starts the shell for system and popen by itself, with the environment as it is. */
static void check_shell(void)
{
	if (!session_follow_fork(&self.thread))
		return;
	const char *list = environment_value(environ, PRELOAD) ?: "";
	enum obstacle obstacle = OBSTACLE_ENVIRONMENT;
	if (strncmp(list, host_library, strlen(host_library)) == 0 &&
	    environment_value(environ, PRELOAD_VARIABLE))
		obstacle = session.confined ? OBSTACLE_NONE : inspect_surroundings(environ);
	if (obstacle)
		session_report_unseen(obstacle, "/bin/sh");
}

#define LIST_FUNCTION(function, which, has_environment)                                            \
	EXPORT int function(const char *path, const char *first, ...)                              \
	{                                                                                          \
		va_list list;                                                                      \
		va_start(list, first);                                                             \
		int result = run_list(which, path, first, list, has_environment);                  \
		va_end(list);                                                                      \
		return result;                                                                     \
	}

#define SPAWN_FUNCTION(function, which)                                                            \
	EXPORT int function(pid_t *pid, const char *path,                                          \
			    const posix_spawn_file_actions_t *actions,                             \
			    const posix_spawnattr_t *attributes, char *const arguments[],          \
			    char *const environment[])                                             \
	{                                                                                          \
		return run(&(struct request){ which, AT_FDCWD, path, arguments, environment, 0,    \
					      true, pid ?: &(pid_t){ 0 }, actions, attributes });  \
	}

#define VERSIONED_SPAWN_FUNCTION(symbol, version, which)                                           \
	EXPORT __typeof__(posix_spawn) versioned_##symbol;                                         \
	EXPORT_VERSION(versioned_##symbol, symbol, version);                                       \
	SPAWN_FUNCTION(versioned_##symbol, which)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved

LIST_FUNCTION(execl, NEXT_EXECVE, false)
LIST_FUNCTION(execle, NEXT_EXECVE, true)
LIST_FUNCTION(execlp, NEXT_EXECVPE, false)
SPAWN_FUNCTION(posix_spawn, NEXT_POSIX_SPAWN)
SPAWN_FUNCTION(posix_spawnp, NEXT_POSIX_SPAWNP)
#if MACHINE_HAS_OLD_SPAWN
VERSIONED_SPAWN_FUNCTION(posix_spawn, MACHINE_FIRST_GLIBC, NEXT_OLD_POSIX_SPAWN)
VERSIONED_SPAWN_FUNCTION(posix_spawnp, MACHINE_FIRST_GLIBC, NEXT_OLD_POSIX_SPAWNP)
#endif
VERSIONED_SPAWN_FUNCTION(pidfd_spawn, "GLIBC_2.39", NEXT_PIDFD_SPAWN)
VERSIONED_SPAWN_FUNCTION(pidfd_spawnp, "GLIBC_2.39", NEXT_PIDFD_SPAWNP)

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
	return run_path(NEXT_EXECVE, path, arguments, environment);
}

EXPORT int execv(const char *path, char *const arguments[])
{
	return run_path(NEXT_EXECVE, path, arguments, environ);
}

EXPORT int execvpe(const char *name, char *const arguments[], char *const environment[])
{
	return run_path(NEXT_EXECVPE, name, arguments, environment);
}

EXPORT int execvp(const char *name, char *const arguments[])
{
	return run_path(NEXT_EXECVPE, name, arguments, environ);
}

EXPORT int execveat(int folder, const char *path, char *const arguments[],
		    char *const environment[], int flags)
{
	return run(&(struct request){ NEXT_EXECVEAT, folder, path, arguments, environment,
				      .flags = flags });
}

EXPORT int fexecve(int file, char *const arguments[], char *const environment[])
{
	return run(&(struct request){ NEXT_FEXECVE, file, "", arguments, environment, .flags = 0 });
}

EXPORT int system(const char *command)
{
	__typeof__(system) *function = NEXT(SYSTEM, system);
	check_shell();
	return function(command);
}

EXPORT FILE *popen(const char *command, const char *mode)
{
	__typeof__(popen) *function = NEXT(POPEN, popen);
	check_shell();
	return function(command, mode);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
