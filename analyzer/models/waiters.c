#include "analyzer/models/waiters.h"

#include "analyzer/models/name_tree.h"
#include "analyzer/symbols/library_names.h"
#include "common/starts_with.h"

struct known_wait {
	const char *start; /* of a function's name */
	const char *name;
};

static const char gil[] = "the GIL";

static const struct known_wait runtime_waits[] = {
	{ "take_gil", gil },
	{ "drop_gil", gil },
	{ "PyEval_RestoreThread", gil },
	{ "PyEval_AcquireThread", gil },
	{ "PyThread_acquire_lock", "a Python lock" },
	{ "_PyMutex_Lock", "a Python lock" },
	{ "ObjectMonitor::enter", "a Java monitor" },
	{ "JVM_MonitorWait", "Object.wait" },
	{ "JVM_Sleep", "Thread.sleep" },
	{ "Unsafe_Park", "LockSupport.park" },
	{ 0 },
};

/* The public functions jump to these, and so leave no frame. */
static const struct known_wait libc_waits[] = {
	{ "__new_sem_wait", "sem_wait" },
	{ "__pthread_clockjoin_ex", "pthread_join" },
	{ "__pthread_timedjoin_ex", "pthread_join" },
	{ 0 },
};

static const char *look_up(const struct known_wait *known, const char *function)
{
	while (known->start && !starts_with(function, known->start))
		known++;
	return known->name;
}

/* A program's module may lack a dot in its path too, so the packages have to be listed. */
static bool is_go_library(const struct symbols *symbols, const struct function *function)
{
	static const char *const packages[] = {
		"archive",  "bufio",	"bytes", "compress", "context", "crypto",
		"database", "encoding", "fmt",	 "internal", "io",	"log",
		"mime",	    "net",	"os",	 "reflect",  "runtime", "strings",
		"sync",	    "syscall",	"text",	 "time",     "vendor",	"golang.org/x/sys",
	};
	if (!function->symbol[0] || function_is_python(symbols, function))
		return false;
	for (size_t index = 0; index < ARRAY_LENGTH(packages); index++) {
		size_t length = strlen(packages[index]);
		if (starts_with(function->name, packages[index]) &&
		    length < length_without_suffix(function->name) &&
		    strchr("./", function->name[length]))
			return true;
	}
	return false;
}

/* A thread of Go's scheduler has no frame of the program, but one that says why it sleeps. */
static uint32_t pass_go_primitives(const struct symbols *symbols, uint32_t call)
{
	static const char *const starts[] = {
		"runtime.futex",     "runtime.note",	  "runtime.usleep",
		"runtime.epollwait", "runtime.mPark",	  "runtime.sema",
		"runtime/internal/", "internal/runtime/", NULL,
	};
	while (symbols_call(symbols, call)->depth > 1 &&
	       starts_with_any(function_of_call(symbols, call)->name, starts))
		call = symbols_call(symbols, call)->parent;
	return call;
}

uint32_t find_waiter(const struct own_frames *own, uint32_t call)
{
	const struct symbols *symbols = own->symbols;
	uint32_t user = call;
	while (user > CALL_CUT && function_of_call(symbols, user)->kernel)
		user = symbols_call(symbols, user)->parent;
	if (user <= CALL_CUT)
		return call;
	/* Its callers say more of a wait than the virtual machine's one function for all locks. */
	uint32_t waiter = own_frames_interpreted(own, user) ?: own_frames_first(own, user);
	for (uint32_t outer = waiter; outer > CALL_CUT; outer = own_frames_caller(own, outer)) {
		const struct function *function = function_of_call(symbols, outer);
		waiter = outer;
		if (!is_go_library(symbols, function) &&
		    strcmp(function->module_name, "[vdso]") != 0)
			break;
	}
	return pass_go_primitives(symbols, waiter);
}

/* A stripped interpreter has no name for take_gil, but its only conditions are the GIL's. */
static bool takes_gil(const struct symbols *symbols, const struct call *node)
{
	if (node->depth < 2 || !strstr(call_function(symbols, node)->name, "pthread_cond_"))
		return false;
	const struct function *caller = function_of_call(symbols, node->parent);
	return function_is_python(symbols, caller) || function_is_interpreter(symbols, caller);
}

const char *name_wait(const struct symbols *symbols, uint32_t call, uint32_t waiter)
{
	const struct function *callee = NULL;
	const char *in_runtime = NULL;
	const char *in_libc = NULL;
	const char *system_call = NULL;
	for (; call != waiter; call = symbols_call(symbols, call)->parent) {
		callee = function_of_call(symbols, call);
		const char *mark = callee->kernel ? strstr(callee->name, "_sys_") : NULL;
		if (mark)
			system_call = mark + strlen("_sys_");
		if (is_runtime_module(callee->module_name))
			in_libc = look_up(libc_waits, callee->name) ?: callee->name;
		if (!in_runtime)
			in_runtime = takes_gil(symbols, symbols_call(symbols, call))
					     ? gil
					     : look_up(runtime_waits, callee->name);
	}
	if (!callee)
		return NULL;
	if (in_runtime != gil &&
	    (function_is_python(symbols, callee) || is_go_library(symbols, callee)))
		return callee->name;
	/* On arm64, faults enter the kernel by the same function as system calls. */
	bool is_entry = starts_with(callee->name, "entry_SYSCALL") ||
			(system_call && callee->kernel && starts_with(callee->name, "el0"));
	return in_runtime ?: in_libc ?: is_entry ? system_call : callee->name;
}
