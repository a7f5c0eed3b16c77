/* The definitions that the agent's hooks pass calls on to, as RTLD_NEXT finds them. */
#pragma once

#include "common/allocator_functions.h"
#include "recorder/agent/hooks/host.h"

/* Rows of X(NAME, symbol). Every glibc that the agent runs with has these. */
#define LIBC_FUNCTIONS(X)                                                                          \
	X(MMAP, mmap)                                                                              \
	X(MUNMAP, munmap)                                                                          \
	X(MREMAP, mremap)                                                                          \
	X(CLOCK_GETTIME, clock_gettime)                                                            \
	X(EXECVE, execve)                                                                          \
	X(EXECVPE, execvpe)                                                                        \
	X(EXECVEAT, execveat)                                                                      \
	X(FEXECVE, fexecve)                                                                        \
	X(POSIX_SPAWN, posix_spawn)                                                                \
	X(POSIX_SPAWNP, posix_spawnp)                                                              \
	X(SYSTEM, system)                                                                          \
	X(POPEN, popen)                                                                            \
	X(PRCTL, prctl)                                                                            \
	X(SYSCALL, syscall)                                                                        \
	X(PTHREAD_SETNAME, pthread_setname_np)                                                     \
	X(EXIT, _exit)

#define NEXT_NUMBER(name, ...) NEXT_##name,
enum next_function { ALLOCATOR_FUNCTIONS(NEXT_NUMBER) LIBC_FUNCTIONS(NEXT_NUMBER) NEXT_COUNT };

/* None is NULL once the session has started: a function that no library has gets a stand-in. */
extern HIDDEN void *next[NEXT_COUNT];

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

/* Fills `next` at the start, since dlsym takes a lock that a constructor may later be holding. */
void next_look_up(void);

/*
 * Adds the functions that may be absent, and free. A dlsym that fails calls malloc, so a hook of
 * mmap or syscall must not come here: a program's own allocator calls those with its lock held.
 */
void next_look_up_optional(void);

/* Whether the allocator in use is glibc's own. */
bool next_is_glibc(void);

/* Tells one loaded module from another. NULL for an address in none. */
const struct link_map *module_at(const void *address);
