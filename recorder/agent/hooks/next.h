/* The definitions that the agent's hooks pass calls on to, as the loader would have bound them. */
#pragma once

#include "common/allocator_functions.h"
#include "recorder/agent/hooks/host.h"

/* Rows of X(NAME, symbol). */
#define LIBC_FUNCTIONS(X)                                                                          \
	X(MMAP, mmap)                                                                              \
	X(MUNMAP, munmap)                                                                          \
	X(MREMAP, mremap)                                                                          \
	X(SHMAT, shmat)                                                                            \
	X(SHMDT, shmdt)                                                                            \
	X(PTHREAD_CREATE, pthread_create)                                                          \
	X(PTHREAD_JOIN, pthread_join)                                                              \
	X(PTHREAD_DETACH, pthread_detach)                                                          \
	X(PTHREAD_TRYJOIN, pthread_tryjoin_np)                                                     \
	X(PTHREAD_TIMEDJOIN, pthread_timedjoin_np)                                                 \
	X(PTHREAD_CLOCKJOIN, pthread_clockjoin_np)                                                 \
	X(CLOCK_GETTIME, clock_gettime)                                                            \
	X(EXECVE, execve)                                                                          \
	X(EXECVPE, execvpe)                                                                        \
	X(EXECVEAT, execveat)                                                                      \
	X(FEXECVE, fexecve)                                                                        \
	X(POSIX_SPAWN, posix_spawn)                                                                \
	X(POSIX_SPAWNP, posix_spawnp)                                                              \
	X(OLD_POSIX_SPAWN, posix_spawn)                                                            \
	X(OLD_POSIX_SPAWNP, posix_spawnp)                                                          \
	X(PIDFD_SPAWN, pidfd_spawn)                                                                \
	X(PIDFD_SPAWNP, pidfd_spawnp)                                                              \
	X(USABLE_SIZE, malloc_usable_size)                                                         \
	X(SYSTEM, system)                                                                          \
	X(POPEN, popen)                                                                            \
	X(PRCTL, prctl)                                                                            \
	X(SYSCALL, syscall)                                                                        \
	X(PTHREAD_SETNAME, pthread_setname_np)                                                     \
	X(KILL, kill)                                                                              \
	X(SIGACTION, sigaction)                                                                    \
	X(SIGNAL, signal)                                                                          \
	X(SYSV_SIGNAL, __sysv_signal)                                                              \
	X(DLOPEN, dlopen)                                                                          \
	X(DLMOPEN, dlmopen)                                                                        \
	X(EXIT, _exit)

#define NEXT_NUMBER(name, ...) NEXT_##name,
enum next_function { ALLOCATOR_FUNCTIONS(NEXT_NUMBER) LIBC_FUNCTIONS(NEXT_NUMBER) NEXT_COUNT };

/*
 * Once the host has started, a function that no library has gets a stand-in, unless its hook has a
 * version, and so cannot be reached then, or it is for next_of_threads.
 */
extern HIDDEN void *next[NEXT_COUNT];

/*
 * Where each of those functions starts. That differs from `next` if it is patched: its hook then
 * goes straight to the instructions that the patch has moved.
 */
extern HIDDEN const void *next_entry[NEXT_COUNT];

/* True for the operators of a C++ library, which only call malloc and free. */
extern HIDDEN bool next_only_forwards[NEXT_COUNT];

/* Every function of an allocator takes up to three words. */
typedef void *allocator_function(uintptr_t first, uintptr_t second, uintptr_t third);

static inline void *call_next(enum next_function which, uintptr_t first, uintptr_t second,
			      uintptr_t third)
{
	return ((allocator_function *)next[which])(first, second, third);
}

#define NEXT(name, function) (host_start(), (__typeof__(function) *)next[NEXT_##name])

void next_look_up(void);

/* For a function of libpthread, which may come with dlopen before glibc 2.34. NULL until then. */
void *next_of_threads(enum next_function which);

/* Whether the allocator in use is glibc's own. */
bool next_is_glibc(void);
