#include "recorder/agent/hooks/next.h"

#include <dlfcn.h>
#include <link.h>
#include <malloc.h>

#define LIBC_ROW(name, symbol) [NEXT_##name] = { #symbol, .family = FAMILY_OTHER },
#define ALLOCATOR_ROW(name, symbol, signature, family)                                             \
	[NEXT_##name] = { #symbol, SIGNATURE_##signature, FAMILY_##family },

static const struct {
	const char *symbol;
	enum allocator_signature signature;
	enum allocator_family family;
} functions[] = { ALLOCATOR_FUNCTIONS(ALLOCATOR_ROW) LIBC_FUNCTIONS(LIBC_ROW) };

void *next[NEXT_COUNT];
bool next_only_forwards[NEXT_COUNT];

const struct link_map *module_at(const void *address)
{
	struct dl_find_object found;
	return _dl_find_object((void *)address, &found) == 0 ? found.dlfo_link_map : NULL;
}

static bool is_in(const void *function, const char *file)
{
	const struct link_map *module = module_at(function);
	return module && strstr(module->l_name, file);
}

bool next_is_glibc(void)
{
	for (int which = 0; which < NEXT_COUNT; which++) {
		if (functions[which].family == FAMILY_CORE && next[which] &&
		    !is_in(next[which], "/libc.so.6"))
			return false;
	}
	return true;
}

/*
 * What follows stands in for functions that no library had at the start. A library that dlopen
 * loads later is bound to the agent's hooks, even if its own dependencies define those functions.
 */

/* What the caller would have been bound to without the agent, or NULL. */
static void *look_up_for_caller(enum next_function which)
{
	/* The handle is never closed, so that the functions found through it stay loaded. */
	static void *last_handle;

	/* The caller seems to be the agent when one hooked function has tail-called another. */
	const struct link_map *caller = module_at((void *)self.call.return_address);
	void *handle = LOAD(last_handle);
	if (caller && caller->l_name[0] && caller != module_at(&session))
		handle = dlopen(caller->l_name, RTLD_LAZY | RTLD_NOLOAD);
	void *function = handle ? dlsym(handle, functions[which].symbol) : NULL;
	if (!function) {
		dlerror();
		if (handle && handle != LOAD(last_handle))
			dlclose(handle);
		return NULL;
	}
	STORE(last_handle, handle);
	return module_at(function) == module_at(&session) ? NULL : function;
}

static void *free_block(uintptr_t block, uintptr_t second, uintptr_t third)
{
	return call_next(NEXT_FREE, block, second, third);
}

/* Only the real operator can call the new-handler and throw. */
static void *allocate_for_new(enum next_function which, uintptr_t size, uintptr_t second,
			      uintptr_t third)
{
	void *block = functions[which].signature == SIGNATURE_ALIGNED_NEW
			      ? call_next(NEXT_MEMALIGN, second, size ?: 1, 0)
			      : call_next(NEXT_MALLOC, size ?: 1, 0, 0);
	allocator_function *real = block ? NULL : look_up_for_caller(which);
	return real ? real(size, second, third) : block;
}

/* A program that tests for jemalloc by a weak symbol finds the agent's hooks, and calls them. */
static void *imitate_jemalloc(enum next_function which, uintptr_t first, uintptr_t second,
			      uintptr_t third)
{
	enum { ALIGNMENT_BITS = 0x3f, ZEROED = 0x40 };

	if (functions[which].signature == SIGNATURE_FREE)
		return free_block(first, 0, 0);
	void *old = functions[which].signature == SIGNATURE_REALLOC ? (void *)first : NULL;
	size_t size = old ? second : first;
	uintptr_t flags = old ? third : second;
	void *block = call_next(NEXT_MEMALIGN, 1UL << (flags & ALIGNMENT_BITS), size, 0);
	if (block && flags & ZEROED)
		memset(block, 0, size);
	if (block && old) {
		memcpy(block, old, MIN(size, malloc_usable_size(old)));
		free_block(first, 0, 0);
	}
	return block;
}

/* A real jemalloc comes first, since its unhooked functions, such as sallocx, see the blocks. */
static void *call_late_jemalloc(enum next_function which, uintptr_t first, uintptr_t second,
				uintptr_t third)
{
	static bool absent[NEXT_COUNT];

	allocator_function *real = absent[which] ? NULL : look_up_for_caller(which);
	if (!real) {
		absent[which] = true;
		return imitate_jemalloc(which, first, second, third);
	}
	STORE(next[which], (void *)real);
	return real(first, second, third);
}

/* It is reached only for what glibc may lack: the jemalloc, C23 and C++ families. */
static ALWAYS_INLINE void *stand_in(enum next_function which, uintptr_t first, uintptr_t second,
				    uintptr_t third)
{
	if (functions[which].family == FAMILY_JEMALLOC)
		return call_late_jemalloc(which, first, second, third);
	return functions[which].signature == SIGNATURE_FREE
		       ? free_block(first, second, third)
		       : allocate_for_new(which, first, second, third);
}

#define STAND_IN(name, ...)                                                                        \
	static void *stand_in_##name(uintptr_t first, uintptr_t second, uintptr_t third)           \
	{                                                                                          \
		return stand_in(NEXT_##name, first, second, third);                                \
	}
#define STAND_IN_ROW(name, ...) [NEXT_##name] = stand_in_##name,

ALLOCATOR_FUNCTIONS(STAND_IN)
static allocator_function *const stand_ins[NEXT_COUNT] = { ALLOCATOR_FUNCTIONS(STAND_IN_ROW) };

/*
 * The hooks take next[NEXT_FREE] as the sign that all of `next` is filled, so it is looked up last.
 * That look-up also succeeds, which clears what the failed ones have left for dlerror.
 */
static_assert(NEXT_FREE == 0, "the look-up runs backwards, and must end with free");

void next_look_up(void)
{
	for (int which = NEXT_COUNT; --which;) {
		if (functions[which].family == FAMILY_CORE ||
		    functions[which].family == FAMILY_OTHER)
			next[which] = dlsym(RTLD_NEXT, functions[which].symbol);
	}
}

void next_look_up_optional(void)
{
	static bool started;

	if (started)
		return;
	started = true;
	/* The allocator may be starting up, so dlsym gets no memory for the text of an error. */
	bool has_operators = dlsym(RTLD_NEXT, functions[NEXT_NEW].symbol);
	for (int which = NEXT_COUNT; which--;) {
		bool is_operator = functions[which].family == FAMILY_CXX;
		void *found = !is_operator || has_operators
				      ? dlsym(RTLD_NEXT, functions[which].symbol)
				      : NULL;
		next[which] = found ?: (void *)stand_ins[which];
		next_only_forwards[which] =
			is_operator && found &&
			(is_in(found, "/libstdc++.") || is_in(found, "/libc++"));
	}

	/* Another library's sized free must not get a block of the allocator that is in use. */
	for (int which = 0; which < NEXT_COUNT; which++) {
		if (functions[which].family == FAMILY_C23 &&
		    module_at(next[which]) != module_at(next[NEXT_FREE]))
			next[which] = free_block;
	}
}
