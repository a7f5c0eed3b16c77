#include "recorder/agent/hooks/next.h"

#include <errno.h>

#include "recorder/agent/engine/symbols.h"

#define LIBC_ROW(name, symbol) [NEXT_##name] = { #symbol, .family = FAMILY_OTHER },
#define ALLOCATOR_ROW(name, symbol, signature, family)                                             \
	[NEXT_##name] = { #symbol, SIGNATURE_##signature, FAMILY_##family },

static const struct {
	const char *symbol;
	enum allocator_signature signature;
	enum allocator_family family;
} functions[] = { ALLOCATOR_FUNCTIONS(ALLOCATOR_ROW) LIBC_FUNCTIONS(LIBC_ROW) };

void *next[NEXT_COUNT];
const void *next_entry[NEXT_COUNT];
bool next_only_forwards[NEXT_COUNT];

static void set_next(enum next_function which, void *function)
{
	STORE(next_entry[which], function);
	STORE(next[which], function);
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

	if (!dlsym)
		return NULL;
	/* The caller seems to be the agent when one hooked function has tail-called another. */
	const struct link_map *caller = module_at((void *)self.call.return_address);
	void *handle = LOAD(last_handle);
	if (caller && caller->l_name[0] && caller != agent_module)
		handle = NEXT(DLOPEN, dlopen)(caller->l_name, RTLD_LAZY | RTLD_NOLOAD);
	void *function = handle ? dlsym(handle, functions[which].symbol) : NULL;
	if (!function) {
		dlerror();
		if (handle && handle != LOAD(last_handle))
			dlclose(handle);
		return NULL;
	}
	STORE(last_handle, handle);
	return module_at(function) == agent_module ? NULL : function;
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
		memcpy(block, old, MIN(size, (size_t)call_next(NEXT_USABLE_SIZE, first, 0, 0)));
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
	set_next(which, real);
	return real(first, second, third);
}

static void *resize_array(uintptr_t block, uintptr_t count, uintptr_t size)
{
	size_t product;
	if (!__builtin_mul_overflow(count, size, &product))
		return call_next(NEXT_REALLOC, block, product, 0);
	errno = ENOMEM;
	return NULL;
}

static void *allocate_pages(uintptr_t size)
{
	size_t rounded = roundup(size, page_size());
	return call_next(NEXT_MEMALIGN, page_size(), MAX(rounded, size), 0);
}

/* It is reached only for what a C library may lack. */
static ALWAYS_INLINE void *stand_in(enum next_function which, uintptr_t first, uintptr_t second,
				    uintptr_t third)
{
	if (which == NEXT_REALLOCARRAY)
		return resize_array(first, second, third);
	if (which == NEXT_PVALLOC)
		return allocate_pages(first);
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

static int stand_in_execveat(int folder, const char *path, char *const *arguments,
			     char *const *environment, int flags)
{
	errno = (int)-SYSTEM_CALL(execveat, folder, path, arguments, environment, flags);
	return -1;
}

static void *const stand_ins[NEXT_COUNT] = { [NEXT_EXECVEAT] = stand_in_execveat,
					     ALLOCATOR_FUNCTIONS(STAND_IN_ROW) };

/* The old posix_spawn differs from the new in that it has the shell run a file without "#!". */
static const char *version_of(enum next_function which)
{
	bool is_old = which == NEXT_OLD_POSIX_SPAWN || which == NEXT_OLD_POSIX_SPAWNP;
	return is_old ? MACHINE_FIRST_GLIBC : NULL;
}

static void *look_up(enum next_function which)
{
	void *found = NULL;
	for (const struct link_map *map = agent_module->l_next; map && !found; map = map->l_next)
		found = symbol_find(map, functions[which].symbol, version_of(which));
	return found;
}

void *next_of_threads(enum next_function which)
{
	host_start();
	const struct link_map *library = LOAD(next[which]) ? NULL : module_named("/libpthread.so");
	if (library)
		STORE(next[which], symbol_find(library, functions[which].symbol, NULL));
	return LOAD(next[which]);
}

static_assert(NEXT_FREE == 0, "the hooks take free as the sign that all of `next` is filled");

void next_look_up(void)
{
	for (int which = NEXT_COUNT; which--;) {
		void *found = look_up(which);
		set_next(which, found ?: stand_ins[which]);
		next_only_forwards[which] =
			functions[which].family == FAMILY_CXX && found &&
			(is_in(found, "/libstdc++.") || is_in(found, "/libc++"));
	}

	/* Another library's sized free must not get a block of the allocator that is in use. */
	for (int which = 0; which < NEXT_COUNT; which++) {
		if (functions[which].family == FAMILY_C23 &&
		    module_at(next[which]) != module_at(next[NEXT_FREE]))
			set_next(which, free_block);
	}
}
