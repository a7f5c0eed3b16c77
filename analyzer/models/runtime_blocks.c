#include "analyzer/models/runtime_blocks.h"

#include <fnmatch.h>

#include "common/starts_with.h"

/* Which of the blocks below a function are the runtime's. */
enum reach {
	REACH_ALL, /* it never calls back into the program, and hands out nothing to be freed */
	REACH_CACHE, /* the same, and of a bounded size, so it is no leak while it fills */
	REACH_NONE, /* it is called back to allocate for the program */
	REACH_OWN, /* it may call back: only its own, and those of nameless helpers in its module */
	REACH_CALLEES, /* its own block is the caller's to free */
	REACH_NO_ADDRESS, /* those of nameless helpers, unless they have the size of a result */
	REACH_THREAD_TABLE, /* one block for each stack that this caller has made */
	REACH_THREAD_DATA, /* one block for each stack of the process */
};

/*
 * Names are patterns for fnmatch, and the first row that fits a frame is its rule. The recorder
 * gives the names in brackets to functions of a stripped glibc.
 */
static const struct rule {
	const char *name;
	enum reach reach;
	uint32_t most_blocks; /* more than this is the program's doing, such as unclosed files */
} rules[] = {
	/* Threads. */
	{ "_dl_allocate_tls*", REACH_THREAD_TABLE, 0 },
	{ "__tls_get_addr*", REACH_THREAD_DATA, 0 },
	{ "_dl_tlsdesc_dynamic*", REACH_THREAD_DATA, 0 },
	{ "pthread_setspecific", REACH_ALL, RUNNING_THREADS },
	{ "__cxa_thread_atexit_impl", REACH_ALL, RUNNING_THREADS },
	/* The loader, where it is part of a static program, and libc's ways into it. */
	{ "_dl_map_object*", REACH_ALL, UINT32_MAX },
	{ "_dl_non_dynamic_init", REACH_ALL, UINT32_MAX },
	{ "_dl_*", REACH_OWN, UINT32_MAX },
	{ "add_to_global_resize*", REACH_ALL, 1 },
	{ "_dlerror_run", REACH_OWN, RUNNING_THREADS },
	{ "dlopen", REACH_OWN, RUNNING_THREADS },
	{ "dlsym", REACH_OWN, RUNNING_THREADS },
	{ "dlerror", REACH_ALL, RUNNING_THREADS },
	/* The buffers of stdin and stdout. */
	{ "_IO_file_doallocate", REACH_ALL, 1 },
	{ "_IO_wfile_doallocate", REACH_ALL, 1 },
	/* Locales, character sets and messages. */
	{ "setlocale", REACH_ALL, 64 },
	{ "newlocale", REACH_CALLEES, 64 },
	{ "__gconv_open", REACH_CALLEES, 64 },
	{ "__wcsmbs_load_conv", REACH_ALL, 16 },
	{ "btowc", REACH_ALL, 16 },
	{ "wctob", REACH_ALL, 16 },
	{ "mb*towc*", REACH_OWN, 16 },
	{ "wc*tomb*", REACH_OWN, 16 },
	{ "wprintf", REACH_OWN, 1 },
	{ "bindtextdomain", REACH_ALL, 16 },
	{ "textdomain", REACH_ALL, 1 },
	{ "__dcigettext", REACH_ALL, 64 },
	{ "\\[libc: translation]", REACH_ALL, 64 },
	{ "strerror_l", REACH_ALL, RUNNING_THREADS },
	{ "strerror", REACH_ALL, RUNNING_THREADS },
	{ "strsignal", REACH_ALL, RUNNING_THREADS },
	/* Time zones. */
	{ "tzset", REACH_ALL, 16 },
	{ "__tzset", REACH_ALL, 16 },
	{ "__tz_convert", REACH_ALL, 16 },
	{ "\\[libc: time conversion]", REACH_ALL, 16 },
	{ "localtime", REACH_ALL, 16 },
	{ "localtime_r", REACH_ALL, 16 },
	/* The environment, and lists of handlers. */
	{ "setenv", REACH_ALL, 64 },
	{ "putenv", REACH_ALL, 64 },
	{ "__add_to_environ", REACH_ALL, 64 },
	{ "\\[libc: environment]", REACH_ALL, 64 },
	{ "__cxa_atexit", REACH_ALL, 64 },
	{ "__new_exitfn", REACH_ALL, 64 },
	{ "__register_atfork", REACH_ALL, 1 },
	{ "pthread_atfork", REACH_ALL, 128 }, /* musl has a block for each call */
	/* The name service, and the entry that each of the last functions returns. */
	{ "__nss_*", REACH_ALL, 64 },
	{ "__resolv_context_get*", REACH_ALL, RUNNING_THREADS },
	{ "__check_pf", REACH_ALL, 1 },
	{ "getaddrinfo", REACH_NO_ADDRESS, 1 }, /* __check_pf, where it has no name */
	{ "getpwent", REACH_ALL, 1 },
	{ "getgrent", REACH_ALL, 1 },
	{ "getpwuid", REACH_ALL, 1 },
	{ "getpwnam", REACH_ALL, 1 },
	{ "getgrgid", REACH_ALL, 1 },
	{ "getgrnam", REACH_ALL, 1 },
	{ "gethostbyname", REACH_ALL, 1 },
	{ "getservbyname", REACH_ALL, 1 },
	{ "getservbyport", REACH_ALL, 1 },
	{ "getprotobyname", REACH_ALL, 1 },
	{ "getprotobynumber", REACH_ALL, 1 },
	/* libstdc++: the reserve for exceptions, the standard streams and the global locale. */
	{ "_GLOBAL__sub_I_eh_alloc.cc", REACH_ALL, 1 },
	{ "std::ios_base::sync_with_stdio(bool)", REACH_ALL, 1 },
	{ "std::locale::locale(char const\\*)", REACH_ALL, 32 },
	{ "std::locale::global(*", REACH_ALL, 64 },
	{ "std::__use_cache<*", REACH_OWN, 1 },
	{ "std::__numpunct_cache<*", REACH_OWN, 1 },
	{ "* std::num_put<*>::_M_insert_*", REACH_OWN, 1 },
	{ "* std::num_get<*>::_M_extract_*", REACH_OWN, 1 },
	/* tcmalloc loses the object that its own replaces. */
	{ "MallocExtension::Register(*", REACH_OWN, 1 },
	/* libgcc's index of a static program's unwind data. */
	{ "_Unwind_Find_FDE", REACH_ALL, 1 },
	/* libgomp's settings, and its team of threads. */
	{ "add_initial_icv_to_list", REACH_ALL, 1 },
	{ "gomp_new_team", REACH_ALL, 16 },
	{ "gomp_team_start", REACH_ALL, 16 },
	{ "gomp_init_num_threads", REACH_ALL, 1 },
	{ "GOMP_parallel*", REACH_OWN, 16 },
	/* Rust's standard streams, and what it knows of each running thread. */
	{ "std::io::stdio::stdin", REACH_ALL, 1 },
	{ "std::io::stdio::stdout", REACH_ALL, 1 },
	{ "*std::sync::once_lock::OnceLock<*std::io::stdio::Std*::initialize*", REACH_ALL, 1 },
	{ "std::rt::lang_start_internal", REACH_OWN, 1 },
	{ "std::sys::*::stack_overflow::*", REACH_ALL, RUNNING_THREADS },
	{ "std::thread::current::init_current", REACH_ALL, RUNNING_THREADS },
	{ "*std::sync::mpmc::context::Context*::new", REACH_ALL, RUNNING_THREADS },
	/* Rust's cache of debug information, but not the names that a Backtrace copies from it. */
	{ "std::backtrace::*", REACH_NONE, 0 },
	{ "std::backtrace_rs::symbolize::gimli::*", REACH_CACHE, 0 },
	{ "<std::backtrace_rs::symbolize::gimli::*", REACH_CACHE, 0 },
};

enum { NO_RULE = ARRAY_LENGTH(rules) };
static_assert(NO_RULE < UINT8_MAX, "a place's rule is kept in a byte");

struct error *runtime_blocks_init(struct runtime_blocks *runtime, struct playback *playback)
{
	*runtime = (struct runtime_blocks){ .playback = playback };
	return thread_stacks_init(&runtime->threads, playback);
}

void runtime_blocks_deinit(struct runtime_blocks *runtime)
{
	thread_stacks_deinit(&runtime->threads);
	vector_deinit(&runtime->places);
	vector_deinit(&runtime->has_runtime_frame);
}

/* The first letter settles most cases without the cost of fnmatch. */
static bool fits(const struct rule *rule, const char *name)
{
	return (*rule->name == *name || *rule->name == '*' || *rule->name == '\\') &&
	       fnmatch(rule->name, name, 0) == 0;
}

static size_t find_rule(const struct symbols *symbols, const struct place *place)
{
	const char *name = symbols_function(symbols, place->function)->name;
	name += starts_with(name, "__GI_") ? strlen("__GI_") : 0;
	/* Debug information has a function's inner name, and the trace its public one. */
	uint32_t recorded =
		place->inlined ? 0 : catalog_frame(symbols->catalog, place->frame)->name;
	size_t index = 0;
	while (index < NO_RULE && !fits(&rules[index], name) &&
	       !fits(&rules[index], symbols_string(symbols, recorded)))
		index++;
	return index;
}

static const struct rule *rule_at(const struct runtime_blocks *runtime, uint32_t place)
{
	size_t index = runtime->places.items[place].rule;
	return index == NO_RULE ? NULL : &rules[index];
}

/* musl's loader is also its C library, and so allocates for the program too. */
static bool is_in_loader(const struct function *function)
{
	return starts_with(function->module_name, "ld-") &&
	       !starts_with(function->module_name, "ld-musl") &&
	       strstr(function->module_name, ".so");
}

struct error *runtime_blocks_update(struct runtime_blocks *runtime)
{
	const struct symbols *symbols = &runtime->playback->symbols;
	for (uint32_t id = runtime->places.count; id < symbols->places.count; id++) {
		const struct place *place = symbols_place(symbols, id);
		TRY(VECTOR_PUSH(&runtime->places,
				(struct runtime_place){ find_rule(symbols, place),
							is_in_loader(symbols_function(
								symbols, place->function)) }));
	}
	uint32_t first = MAX(runtime->has_runtime_frame.count, CALL_CUT + 1);
	TRY(VECTOR_EXTEND(&runtime->has_runtime_frame, symbols->calls.count));
	bool *has_frame = runtime->has_runtime_frame.items;
	for (uint32_t id = first; id < symbols->calls.count; id++) {
		const struct call *node = symbols_call(symbols, id);
		struct runtime_place place = runtime->places.items[node->place];
		has_frame[id] =
			has_frame[node->parent] || place.rule != NO_RULE || place.is_in_loader;
	}
	return NULL;
}

/* A stripped library has no name for the constructor that the loader runs. */
static bool is_from_constructor(const struct symbols *symbols, uint32_t call)
{
	const struct function *callee = NULL;
	CALL_FOR_EACH(node, symbols, call) {
		const struct function *function = call_function(symbols, node);
		if (callee && is_in_loader(function))
			return starts_with(callee->module_name, "libstdc++.") ||
			       starts_with(callee->module_name, "libgomp.");
		callee = function;
	}
	return false;
}

/* libgomp keeps its threads until the process ends, however many cores there are. */
static bool is_openmp_thread(const struct symbols *symbols, uint32_t call)
{
	const char *callee = "";
	CALL_FOR_EACH(node, symbols, call) {
		const struct function *function = call_function(symbols, node);
		if (strstr(callee, "pthread_create") &&
		    (starts_with(function->module_name, "libgomp.") ||
		     starts_with(function->symbol, "gomp_team_start")))
			return true;
		callee = function->symbol;
	}
	return false;
}

/* The cache grows while it fills, so growth counts only if some thread may be left. */
static bool threads_explain(const struct runtime_blocks *runtime, struct runtime_suspect suspect,
			    enum reach reach)
{
	enum threads_left left =
		thread_stacks_left(&runtime->threads, suspect.image,
				   reach == REACH_THREAD_TABLE ? suspect.call : CALL_EMPTY);
	if (suspect.is_growing)
		return left == THREADS_NONE_LEFT;
	return left != THREADS_MANY_OR_UNKNOWN || suspect.blocks <= RUNNING_THREADS ||
	       is_openmp_thread(&runtime->playback->symbols, suspect.call);
}

static bool reaches(enum reach reach, bool is_own, bool has_callee, uint64_t bytes)
{
	/* Each result of getaddrinfo is a struct addrinfo with its socket address. */
	enum { IPV4_RESULT = 64, IPV6_RESULT = 76 };

	switch (reach) {
	case REACH_OWN:
		return is_own;
	case REACH_CALLEES:
		return has_callee;
	case REACH_NO_ADDRESS:
		return is_own && has_callee && bytes != IPV4_RESULT && bytes != IPV6_RESULT;
	default:
		return true;
	}
}

bool is_runtime_block(const struct runtime_blocks *runtime, struct runtime_suspect suspect)
{
	const struct symbols *symbols = &runtime->playback->symbols;
	if (!runtime->has_runtime_frame.items[suspect.call])
		return false;
	const struct function *innermost = function_of_call(symbols, suspect.call);
	bool is_kept = is_in_loader(innermost) ||
		       (suspect.blocks == 1 && is_from_constructor(symbols, suspect.call));
	bool is_own = true; /* only nameless helpers have been passed */
	bool has_callee = false;
	CALL_FOR_EACH(node, symbols, suspect.call) {
		const struct function *function = call_function(symbols, node);
		const struct rule *rule = rule_at(runtime, node->place);
		is_own &= function->module == innermost->module;
		if (rule && rule->reach == REACH_NONE)
			break;
		if (rule && rule->reach == REACH_CACHE)
			return true;
		/* These decide alone, since the loader's other blocks have no limit. */
		if (rule && (rule->reach == REACH_THREAD_TABLE || rule->reach == REACH_THREAD_DATA))
			return threads_explain(runtime, suspect, rule->reach);
		if (rule && suspect.blocks <= rule->most_blocks)
			is_kept |= reaches(rule->reach, is_own, has_callee, suspect.bytes);
		if (!symbols_place(symbols, node->place)->inlined) {
			is_own &= !function->symbol[0];
			has_callee = true;
		}
	}
	return is_kept && !suspect.is_growing;
}
