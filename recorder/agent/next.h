/* The functions that the library stands in front of. */
#pragma once

#include "recorder/agent/session.h"

/* Rows of X(NAME, symbol). The mangled names are those for a 64-bit size_t. */
#define NEW_OPERATORS(X)                                                                           \
	X(NEW, _Znwm)                                                                              \
	X(NEW_ARRAY, _Znam)                                                                        \
	X(NEW_NOTHROW, _ZnwmRKSt9nothrow_t)                                                        \
	X(NEW_ARRAY_NOTHROW, _ZnamRKSt9nothrow_t)                                                  \
	X(NEW_ALIGNED, _ZnwmSt11align_val_t)                                                       \
	X(NEW_ARRAY_ALIGNED, _ZnamSt11align_val_t)                                                 \
	X(NEW_ALIGNED_NOTHROW, _ZnwmSt11align_val_tRKSt9nothrow_t)                                 \
	X(NEW_ARRAY_ALIGNED_NOTHROW, _ZnamSt11align_val_tRKSt9nothrow_t)

#define DELETE_OPERATORS(X)                                                                        \
	X(DELETE, _ZdlPv)                                                                          \
	X(DELETE_ARRAY, _ZdaPv)                                                                    \
	X(DELETE_SIZED, _ZdlPvm)                                                                   \
	X(DELETE_ARRAY_SIZED, _ZdaPvm)                                                             \
	X(DELETE_NOTHROW, _ZdlPvRKSt9nothrow_t)                                                    \
	X(DELETE_ARRAY_NOTHROW, _ZdaPvRKSt9nothrow_t)                                              \
	X(DELETE_ALIGNED, _ZdlPvSt11align_val_t)                                                   \
	X(DELETE_ARRAY_ALIGNED, _ZdaPvSt11align_val_t)                                             \
	X(DELETE_SIZED_ALIGNED, _ZdlPvmSt11align_val_t)                                            \
	X(DELETE_ARRAY_SIZED_ALIGNED, _ZdaPvmSt11align_val_t)                                      \
	X(DELETE_ALIGNED_NOTHROW, _ZdlPvSt11align_val_tRKSt9nothrow_t)                             \
	X(DELETE_ARRAY_ALIGNED_NOTHROW, _ZdaPvSt11align_val_tRKSt9nothrow_t)

/* Those before NEXT_EXIT are in every glibc that the library runs with. */
#define NEXT_FUNCTIONS(X)                                                                          \
	X(FREE, free)                                                                              \
	X(MALLOC, malloc)                                                                          \
	X(CALLOC, calloc)                                                                          \
	X(REALLOC, realloc)                                                                        \
	X(MEMALIGN, memalign)                                                                      \
	X(ALIGNED_ALLOC, aligned_alloc)                                                            \
	X(POSIX_MEMALIGN, posix_memalign)                                                          \
	X(VALLOC, valloc)                                                                          \
	X(PVALLOC, pvalloc)                                                                        \
	X(REALLOCARRAY, reallocarray)                                                              \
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
	X(EXIT, _exit)                                                                             \
	X(FREE_SIZED, free_sized)                                                                  \
	X(FREE_ALIGNED_SIZED, free_aligned_sized)                                                  \
	X(MALLOCX, mallocx)                                                                        \
	X(RALLOCX, rallocx)                                                                        \
	X(DALLOCX, dallocx)                                                                        \
	X(SDALLOCX, sdallocx)                                                                      \
	NEW_OPERATORS(X)                                                                           \
	DELETE_OPERATORS(X)

#define NEXT_NUMBER(name, symbol) NEXT_##name,
enum next_function { NEXT_FUNCTIONS(NEXT_NUMBER) NEXT_COUNT };

/* None is NULL once the session has started. */
extern HIDDEN void *next[NEXT_COUNT];

/* The operators of a C++ library, which only call malloc and free. */
extern HIDDEN bool next_only_forwards[NEXT_COUNT];

/* Every function of an allocator takes up to three words. */
typedef void *allocator_function(uintptr_t first, uintptr_t second, uintptr_t third);

static inline void *call_next(enum next_function which, uintptr_t first, uintptr_t second,
			      uintptr_t third)
{
	return ((allocator_function *)next[which])(first, second, third);
}

#define NEXT(name, function) (session_start(), (__typeof__(function) *)next[NEXT_##name])

/* All at once and at the start: dlsym takes a lock that a constructor's thread may hold later. */
void next_look_up(void);

bool next_is_glibc(void);

/* Tells one loaded module from another. NULL for an address in none. */
const struct link_map *module_at(const void *address);
