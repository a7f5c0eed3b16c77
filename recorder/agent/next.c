#include "recorder/agent/next.h"

#include <dlfcn.h>
#include <link.h>
#include <malloc.h>

#define NEXT_SYMBOL(name, symbol) #symbol,
static const char *const symbols[] = { NEXT_FUNCTIONS(NEXT_SYMBOL) };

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
	for (int which = NEXT_FREE; which <= NEXT_PVALLOC; which++) {
		if (!is_in(next[which], "/libc.so.6"))
			return false;
	}
	return true;
}

/*
 * What follows stands in for functions that no library had at the start. A library that dlopen
 * brings later finds them here first, though it may have come with its own.
 */

/* What the caller would have been bound to without this library, or NULL. */
static void *look_up_for_caller(enum next_function which)
{
	/* It is never closed, so what is found through it stays. */
	static void *last_handle;

	/* The caller is this library when one of those functions has jumped to another. */
	const struct link_map *caller = module_at((void *)self.call.return_address);
	void *handle = LOAD(last_handle);
	if (caller && caller->l_name[0] && caller != module_at(&session))
		handle = dlopen(caller->l_name, RTLD_LAZY | RTLD_NOLOAD);
	void *function = handle ? dlsym(handle, symbols[which]) : NULL;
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
	void *block = which >= NEXT_NEW_ALIGNED ? call_next(NEXT_MEMALIGN, second, size ?: 1, 0)
						: call_next(NEXT_MALLOC, size ?: 1, 0, 0);
	allocator_function *real = block ? NULL : look_up_for_caller(which);
	return real ? real(size, second, third) : block;
}

/* A program that looks for jemalloc by a weak symbol finds this library's, so they must work. */
static void *imitate_jemalloc(enum next_function which, uintptr_t first, uintptr_t second,
			      uintptr_t third)
{
	enum { ALIGNMENT_BITS = 0x3f, ZEROED = 0x40 };

	if (which == NEXT_DALLOCX || which == NEXT_SDALLOCX)
		return free_block(first, 0, 0);
	void *old = which == NEXT_RALLOCX ? (void *)first : NULL;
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

/* The whole family must agree with the functions that are not wrapped, such as sallocx. */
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

#define STAND_IN(name, by)                                                                         \
	static void *stand_in_##name(uintptr_t first, uintptr_t second, uintptr_t third)           \
	{                                                                                          \
		return by(NEXT_##name, first, second, third);                                      \
	}
#define NEW_STAND_IN(name, symbol) STAND_IN(name, allocate_for_new)
#define STAND_IN_ROW(name, ...) [NEXT_##name] = stand_in_##name,

NEW_OPERATORS(NEW_STAND_IN)
STAND_IN(MALLOCX, call_late_jemalloc)
STAND_IN(RALLOCX, call_late_jemalloc)
STAND_IN(DALLOCX, call_late_jemalloc)
STAND_IN(SDALLOCX, call_late_jemalloc)

static allocator_function *const stand_ins[NEXT_COUNT] = { [NEXT_MALLOCX] = stand_in_MALLOCX,
							   [NEXT_RALLOCX] = stand_in_RALLOCX,
							   [NEXT_DALLOCX] = stand_in_DALLOCX,
							   [NEXT_SDALLOCX] = stand_in_SDALLOCX,
							   NEW_OPERATORS(STAND_IN_ROW) };

void next_look_up(void)
{
	/* The allocator may be starting up, so dlsym gets no memory for the text of an error. */
	self.state = THREAD_LOOKING_UP;
	bool has_operators = dlsym(RTLD_NEXT, symbols[NEXT_NEW]);
	/* Backwards, so that a success comes last and leaves nothing for dlerror. */
	for (int which = NEXT_COUNT; which--;) {
		bool is_operator = which >= NEXT_NEW;
		void *found =
			!is_operator || has_operators ? dlsym(RTLD_NEXT, symbols[which]) : NULL;
		next[which] = found ?: (void *)(stand_ins[which] ?: free_block);
		next_only_forwards[which] =
			is_operator && found &&
			(is_in(found, "/libstdc++.") || is_in(found, "/libc++"));
	}
	self.state = THREAD_OUTSIDE;

	/* A sized free of another allocator than the one in use only forwards to free. */
	for (int which = NEXT_FREE_SIZED; which <= NEXT_FREE_ALIGNED_SIZED; which++) {
		if (module_at(next[which]) != module_at(next[NEXT_FREE]))
			next[which] = free_block;
	}
}
