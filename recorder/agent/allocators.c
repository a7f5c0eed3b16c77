/*
 * The allocator's functions as the target finds them.
 *
 * Each takes three words, whatever C or C++ declare: an argument that is not there is only passed
 * on. A call that sampling does not want jumps straight to the allocator, in a few instructions.
 */
#include "recorder/agent/calls.h"
#include "recorder/agent/sampling.h"

static ALWAYS_INLINE bool skips_allocation(size_t size)
{
	return sampling_draw(session.shortcut_interval) > size;
}

static ALWAYS_INLINE bool skips_free(uintptr_t block)
{
	return session.skips_frees > __atomic_load_n(filter_slot(block), __ATOMIC_RELAXED);
}

/* An overflow makes the call fail, which must not look like a request for no bytes. */
static ALWAYS_INLINE size_t array_size(size_t count, size_t size)
{
	size_t product;
	return __builtin_mul_overflow(count, size, &product) ? SIZE_MAX : product;
}

/* glibc's own functions call no others, so theirs are the calls that can go unmarked. */
#define HAS_SHORTCUT(name) (NEXT_##name <= NEXT_PVALLOC)
#define ONLY_FORWARDS(name) (NEXT_##name >= NEXT_NEW && next_only_forwards[NEXT_##name])

#define ENTRY(type, symbol)                                                                        \
	EXPORT type enter_##symbol(uintptr_t first, uintptr_t second,                              \
				   uintptr_t third) __asm__(#symbol);                              \
	type enter_##symbol(uintptr_t first, uintptr_t second, uintptr_t third)

#define ALLOCATOR(name, symbol, size)                                                              \
	ENTRY(void *, symbol)                                                                      \
	{                                                                                          \
		if (!UNLIKELY(!(ONLY_FORWARDS(name) ||                                             \
				(skips_allocation(size) && HAS_SHORTCUT(name)))))                  \
			return call_next(NEXT_##name, first, second, third);                       \
		return call_allocate(first, second, third, NEXT_##name, size);                     \
	}

#define RESIZER(name, symbol, size)                                                                \
	ENTRY(void *, symbol)                                                                      \
	{                                                                                          \
		if (skips_allocation(size) && skips_free(first) && HAS_SHORTCUT(name))             \
			return call_next(NEXT_##name, first, second, third);                       \
		return call_resize(first, second, third, NEXT_##name, size);                       \
	}

#define RELEASER(name, symbol)                                                                     \
	ENTRY(void, symbol)                                                                        \
	{                                                                                          \
		if (UNLIKELY(!(ONLY_FORWARDS(name) || (HAS_SHORTCUT(name) && skips_free(first))))) \
			call_free(first, second, third, NEXT_##name);                              \
		else                                                                               \
			call_next(NEXT_##name, first, second, third);                              \
	}

#define NEW_OPERATOR(name, symbol) ALLOCATOR(name, symbol, first)

ALLOCATOR(MALLOC, malloc, first)
ALLOCATOR(CALLOC, calloc, array_size(first, second))
ALLOCATOR(MEMALIGN, memalign, second)
ALLOCATOR(ALIGNED_ALLOC, aligned_alloc, second)
ALLOCATOR(POSIX_MEMALIGN, posix_memalign, third)
ALLOCATOR(VALLOC, valloc, first)
ALLOCATOR(PVALLOC, pvalloc, first)
ALLOCATOR(MALLOCX, mallocx, first)
NEW_OPERATORS(NEW_OPERATOR)

RESIZER(REALLOC, realloc, second)
RESIZER(REALLOCARRAY, reallocarray, array_size(second, third))
RESIZER(RALLOCX, rallocx, second)

RELEASER(FREE, free)
RELEASER(FREE_SIZED, free_sized)
RELEASER(FREE_ALIGNED_SIZED, free_aligned_sized)
RELEASER(DALLOCX, dallocx)
RELEASER(SDALLOCX, sdallocx)
DELETE_OPERATORS(RELEASER)
