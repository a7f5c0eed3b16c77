/*
 * The agent's hooks: a definition of each allocator function, which the target finds first.
 *
 * Each takes three words, whatever C or C++ declare: an argument that is not there is only passed
 * on. A call that sampling does not want takes the fast path, a jump straight to the allocator.
 */
#include "recorder/agent/engine/sampling.h"
#include "recorder/agent/hooks/calls.h"

static ALWAYS_INLINE bool skips_allocation(size_t size)
{
	return sampling_draw(&self.thread, session.fast_path_interval) > size;
}

/*
 * This is `skips_frees == 1 && count == 0`, since the former is never greater. One comparison saves
 * a branch in every call of free.
 */
static ALWAYS_INLINE bool skips_free(uintptr_t block)
{
	return session.skips_frees > __atomic_load_n(filter_slot(block), __ATOMIC_RELAXED);
}

/* The fast path notes no open call, so it suits only functions that make no nested calls. */
#define HAS_FAST_PATH(family) (FAMILY_##family == FAMILY_CORE)

/* The malloc or free that such an operator calls is recorded in its place. */
#define ONLY_FORWARDS(name, family)                                                                \
	(FAMILY_##family == FAMILY_CXX && next_only_forwards[NEXT_##name])

/* The assembler name keeps the definition from clashing with libc's prototype. */
#define ENTRY(type, symbol)                                                                        \
	EXPORT type enter_##symbol(uintptr_t first, uintptr_t second,                              \
				   uintptr_t third) __asm__(#symbol);                              \
	type enter_##symbol(uintptr_t first, uintptr_t second, uintptr_t third)

/* The draw comes before HAS_FAST_PATH, because the slow path's sampling_keeps judges by it too. */
#define ALLOCATING(name, symbol, signature, family, size)                                          \
	ENTRY(void *, symbol)                                                                      \
	{                                                                                          \
		if (LIKELY(ONLY_FORWARDS(name, family) ||                                          \
			   (skips_allocation(size) && HAS_FAST_PATH(family))))                     \
			return call_next(NEXT_##name, first, second, third);                       \
		if (NEXT_##name == NEXT_MALLOC && may_take_short_path())                           \
			return call_plain_malloc(size);                                            \
		return call_allocate(first, second, third, NEXT_##name, size,                      \
				     allocator_call(SIGNATURE_##signature, FAMILY_##family));      \
	}

#define RESIZING(name, symbol, signature, family, size)                                            \
	ENTRY(void *, symbol)                                                                      \
	{                                                                                          \
		if (skips_allocation(size) && skips_free(first) && HAS_FAST_PATH(family))          \
			return call_next(NEXT_##name, first, second, third);                       \
		return call_resize(first, second, third, NEXT_##name, size);                       \
	}

#define HOOK_FREE(name, symbol, signature, family)                                                 \
	ENTRY(void, symbol)                                                                        \
	{                                                                                          \
		if (LIKELY(ONLY_FORWARDS(name, family) ||                                          \
			   (HAS_FAST_PATH(family) && skips_free(first))))                          \
			call_next(NEXT_##name, first, second, third);                              \
		else if (NEXT_##name == NEXT_FREE && may_take_short_path())                        \
			call_plain_free(first);                                                    \
		else                                                                               \
			call_free(first, second, third, NEXT_##name);                              \
	}

#define HOOK_MALLOC(...) ALLOCATING(__VA_ARGS__, first)
#define HOOK_VALLOC(...) ALLOCATING(__VA_ARGS__, first)
#define HOOK_CALLOC(...) ALLOCATING(__VA_ARGS__, array_size(first, second))
#define HOOK_MEMALIGN(...) ALLOCATING(__VA_ARGS__, second)
#define HOOK_POSIX_MEMALIGN(...) ALLOCATING(__VA_ARGS__, third)
#define HOOK_ALIGNED_NEW(...) ALLOCATING(__VA_ARGS__, first)
#define HOOK_REALLOC(...) RESIZING(__VA_ARGS__, second)
#define HOOK_REALLOCARRAY(...) RESIZING(__VA_ARGS__, array_size(second, third))
#define HOOK(name, symbol, signature, family) HOOK_##signature(name, symbol, signature, family)

ALLOCATOR_FUNCTIONS(HOOK)
