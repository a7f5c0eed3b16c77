/*
 * The loader tells who has called dlopen by the return address, and searches that module's paths.
 * So the hooks here end in tail calls, and never see the result. Instead, the first of them patches
 * the empty function that the loader calls for debuggers. It is called under the loader's lock,
 * before a library is mapped and again before its constructors run.
 */
#include "recorder/agent/hooks/loading.h"

#include <dlfcn.h>

#include "common/starts_with.h"
#include "recorder/agent/engine/symbols.h"
#include "recorder/agent/hooks/next.h"
#include "recorder/agent/hooks/patch_warnings.h"
#include "recorder/agent/hooks/patching.h"

enum { MAX_NAMESPACES = 16 }; /* glibc's DL_NNS */

/* From version 2 of the structure, which came with glibc 2.35, each namespace has one. */
struct namespace
{
	struct r_debug debug;
	const struct namespace *next;
};

static const struct namespace *first_namespace;
static const struct link_map *loader;
/* The loader adds modules at the end of a list, so these say which ones have been looked at. */
static size_t known_modules[MAX_NAMESPACES];
/* After a dlmopen, a loader that lists namespaces has done so by its second call. */
static _Thread_local uint8_t calls_until_listed;

static uint32_t lock_holder;

/* The lock holds a pid, so that a forked child can take it from a thread that it does not have. */
static void lock(void)
{
	static const struct timespec pause = { .tv_nsec = 100000 };

	uint32_t pid = SYSTEM_CALL(getpid);
	for (uint32_t holder;
	     (holder = LOAD(lock_holder)) == pid || !REPLACE(lock_holder, holder, pid);)
		SYSTEM_CALL(nanosleep, &pause);
}

static void unlock(void)
{
	STORE(lock_holder, 0);
}

static const struct namespace *after(const struct namespace *namespace)
{
	return first_namespace->debug.r_version >= 2 ? namespace->next : NULL;
}

static bool is_loaded(const struct link_map *wanted)
{
	for (const struct namespace *namespace = first_namespace; namespace;
	     namespace = after(namespace)) {
		for (const struct link_map *map = namespace->debug.r_map; map; map = map->l_next) {
			if (map == wanted)
				return true;
		}
	}
	return false;
}

/* The vDSO has no file. Every namespace lists the loader, which is there only once. */
static bool is_library(const struct link_map *map)
{
	return map->l_name[0] && !starts_with(map->l_name, "linux-vdso.") &&
	       !starts_with(map->l_name, "linux-gate.") && !(loader && map->l_ld == loader->l_ld);
}

/*
 * While the loader is at work, only the last module can be of that work. Any other that is new was
 * loaded by libc for itself, before the loader was watched.
 */
static void patch_new_modules(const struct namespace *namespace, size_t *known, bool have_run)
{
	bool is_consistent = namespace->debug.r_state == RT_CONSISTENT;
	size_t count = 0;
	for (const struct link_map *map = namespace->debug.r_map;
	     map && (is_consistent || map->l_next); map = map->l_next) {
		if (count++ >= *known && is_library(map))
			patching_patch_module(map, ROLE_LATE_LIBRARY, have_run || !is_consistent);
	}
	if (is_consistent && count < *known)
		patching_forget_unloaded(is_loaded);
	*known = is_consistent ? count : MAX(count, *known);
}

static void warn_of_later_libraries(enum obstacle obstacle)
{
	static bool has_warned;

	if (obstacle && !__atomic_exchange_n(&has_warned, true, __ATOMIC_RELAXED))
		warn_of("the calls of any allocator that dlopen brings into ", NULL, obstacle);
}

static void warn_of_namespace(enum obstacle obstacle)
{
	static bool has_warned;

	if (obstacle && !__atomic_exchange_n(&has_warned, true, __ATOMIC_RELAXED))
		warn_of("the calls of libraries that dlmopen brings into ", NULL, obstacle);
}

static void notice_loader(struct entry_state *state)
{
	state->destination = state->site->original;
	if (!session.active || session.confined)
		return;
	lock();
	size_t index = 0;
	for (const struct namespace *namespace = first_namespace;
	     namespace && index < MAX_NAMESPACES; namespace = after(namespace))
		patch_new_modules(namespace, &known_modules[index++], false);
	if (calls_until_listed && --calls_until_listed == 0 && index == 1)
		warn_of_namespace(OBSTACLE_PATCH_OLD_LOADER);
	unlock();
}

/* A step of patching that is tried once, by the first call that needs it. */
struct step {
	bool is_tried;
	enum obstacle obstacle;
};

static enum obstacle take_step(struct step *step, enum obstacle (*make)(void))
{
	if (!LOAD(step->is_tried) && !session.confined) {
		lock();
		if (!step->is_tried)
			step->obstacle = make();
		STORE(step->is_tried, true);
		unlock();
	}
	return LOAD(step->is_tried) ? step->obstacle : OBSTACLE_PATCH_FILTERED;
}

static enum obstacle watch_loader(void)
{
	return loader ? patching_watch(loader, first_namespace->debug.r_brk, notice_loader)
		      : OBSTACLE_PATCH_UNREADABLE;
}

/* Patches what a call with these arguments needs, or warns. */
static NEVER_INLINE void prepare(const char *path, int flags, bool isolates)
{
	static struct step watching;
	static struct step redirecting;

	if (!path || !session_follow_fork(&self.thread))
		return;
	loading_start();
	bool binds_deeply = flags & RTLD_DEEPBIND && !isolates;
	bool is_provider = !isolates && patching_is_provider(path);
	if (binds_deeply || is_provider) {
		enum obstacle obstacle = take_step(&redirecting, patching_redirect_symbols);
		if (obstacle && binds_deeply)
			warn_of("the calls, bound by RTLD_DEEPBIND, of ", path, obstacle);
	}
	if (is_provider || flags & RTLD_NOLOAD)
		return;
	calls_until_listed = isolates ? 2 : 0;
	enum obstacle obstacle =
		session.confined ? OBSTACLE_PATCH_FILTERED : take_step(&watching, watch_loader);
	(isolates ? warn_of_namespace : warn_of_later_libraries)(obstacle);
}

/*
 * musl's dlopen does not ask who calls, and its function for debuggers may have no room for a jump.
 * Its list may be read only while no dlopen is under way, since one that fails frees its entries.
 */
static NEVER_INLINE void *open_on_musl(const char *path, int flags)
{
	static uint32_t under_way;

	if (!first_namespace || !path || !session_follow_fork(&self.thread) || session.confined) {
		if (path && session.confined)
			warn_of_later_libraries(OBSTACLE_PATCH_FILTERED);
		return NEXT(DLOPEN, dlopen)(path, flags);
	}
	lock();
	ADD(under_way, 1);
	unlock();
	void *handle = NEXT(DLOPEN, dlopen)(path, flags);
	if (session.confined)
		return handle;
	lock();
	if (ADD(under_way, -1) == 0)
		patch_new_modules(first_namespace, &known_modules[0], true);
	unlock();
	return handle;
}

/* Before glibc 2.34 these are libdl's, which libc may load later for a module of its own. */
static void *next_of_libdl(enum next_function which, const char *name)
{
	host_start();
	const struct link_map *library = next[which] ? NULL : module_named("/libdl.so");
	return library ? symbol_find(library, name, NULL) : next[which];
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved

EXPORT void *dlopen(const char *path, int flags)
{
	__typeof__(dlopen) *function = next_of_libdl(NEXT_DLOPEN, "dlopen");
	if (&_dl_debug_addr)
		return open_on_musl(path, flags);
	prepare(path, flags, false);
	return function ? function(path, flags) : NULL;
}

EXPORT void *dlmopen(Lmid_t namespace, const char *path, int flags)
{
	__typeof__(dlmopen) *function = next_of_libdl(NEXT_DLMOPEN, "dlmopen");
	prepare(path, flags, namespace != LM_ID_BASE);
	return function ? function(namespace, path, flags) : NULL;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

/* The symbol _r_debug may stand for a copy in the program, which the loader does not update. */
static const struct namespace *find_first_namespace(const struct link_map *program)
{
	const Elf64_Dyn *entry = dynamic_entry(program, DT_DEBUG);
	return entry ? (const void *)entry->d_un.d_ptr : NULL;
}

/* The next call would else seem nested in the one that an exception is leaving. */
static void abandon_call(void)
{
	self.call.frame = NULL;
}

void loading_start(void)
{
	static bool has_started;

	if (__atomic_exchange_n(&has_started, true, __ATOMIC_ACQ_REL))
		return;
	lock();
	const struct link_map *program = agent_module;
	while (program->l_prev)
		program = program->l_prev;
	first_namespace = find_first_namespace(program);
	loader = first_namespace ? module_at((void *)first_namespace->debug.r_brk) : NULL;
	thunk_on_exception = abandon_call;

	for (const struct link_map *map = program; map; map = map->l_next, known_modules[0]++) {
		if (map == program || (map != agent_module && is_library(map)))
			patching_patch_module(map, map == program ? ROLE_PROGRAM : ROLE_LIBRARY,
					      true);
	}
	/* The other namespaces that exist already are those of LD_AUDIT, and not the program's. */
	size_t index = 1;
	for (const struct namespace *namespace = loader ? after(first_namespace) : NULL;
	     namespace && index < MAX_NAMESPACES; namespace = after(namespace), index++) {
		for (const struct link_map *map = namespace->debug.r_map; map; map = map->l_next)
			known_modules[index]++;
	}
	unlock();
}
