#include "analyzer/models/python_frames.h"

#include <string.h>

#include "analyzer/symbols/python_paths.h"

/* A higher one makes a better title. */
enum origin {
	ORIGIN_NONE,
	ORIGIN_STANDARD,
	ORIGIN_GENERATED, /* by dataclasses and their like, or given to `python -c` */
	ORIGIN_BINDING, /* in a package whose own extension has made the call */
	ORIGIN_PACKAGE,
	ORIGIN_OWN,
};

/* What such a function calls is not what its own caller has asked for, which has only started it.
 */
static bool is_dispatcher(const struct function *function)
{
	static const char *const dispatchers[][2] = {
		{ "asyncio/base_events.py", "run_forever" },
		{ "socketserver.py", "serve_forever" },
		{ "multiprocessing/process.py", "_bootstrap" },
		{ "multiprocessing/spawn.py", "spawn_main" },
		{ "multiprocessing/forkserver.py", "main" },
	};

	const char *file = python_standard_part(function->module_path);
	const char *dot = strrchr(function->name, '.');
	for (size_t index = 0; file && index < ARRAY_LENGTH(dispatchers); index++) {
		if (strcmp(file, dispatchers[index][0]) == 0 &&
		    strcmp(dot ? dot + 1 : function->name, dispatchers[index][1]) == 0)
			return true;
	}
	return false;
}

static enum origin origin_of(const char *path, const char *extension)
{
	size_t length = python_package_length(path);
	if (length)
		return length == python_package_length(extension) &&
				       memcmp(path, extension, length) == 0
			       ? ORIGIN_BINDING
			       : ORIGIN_PACKAGE;
	if (python_standard_part(path) || starts_with(path, "<frozen ") || *path == '[')
		return ORIGIN_STANDARD;
	/*
	 * A package's installer writes such a script, as in venv/bin/gunicorn. Redaction leaves its
	 * name.
	 */
	const char *name = basename(path);
	bool is_launcher = !strchr(name, '.') &&
			   (name == path || (name - path >= 4 && starts_with(name - 4, "bin/")));
	return *path == '<' || is_launcher ? ORIGIN_GENERATED : ORIGIN_OWN;
}

uint32_t python_own_frame(const struct symbols *symbols, uint32_t call, frame_filter *is_wrapper,
			  const void *context)
{
	uint32_t best = CALL_EMPTY;
	enum origin best_origin = ORIGIN_NONE;
	const char *extension = "";
	for (; call > CALL_CUT && best_origin < ORIGIN_OWN;
	     call = symbols_call(symbols, call)->parent) {
		const struct call *node = symbols_call(symbols, call);
		const struct function *function = call_function(symbols, node);
		const char *path = function->module_path;
		if (!function_is_python(symbols, function)) {
			extension = !best && python_package_length(path) ? path : extension;
			continue;
		}
		if (best && is_dispatcher(function))
			break;
		enum origin origin =
			is_wrapper(context, node) ? ORIGIN_STANDARD : origin_of(path, extension);
		if (origin > best_origin) {
			best = call;
			best_origin = origin;
		}
	}
	return best;
}

uint32_t python_library_frame(const struct symbols *symbols, uint32_t call, uint32_t own)
{
	for (; call > CALL_CUT && call != own; call = symbols_call(symbols, call)->parent) {
		const struct function *function = function_of_call(symbols, call);
		if (function_is_python(symbols, function) &&
		    python_package_length(function->module_path))
			return call;
	}
	return CALL_EMPTY;
}

bool python_may_be_own_extension(const struct symbols *symbols, const struct function *function)
{
	const char *path = function->module_path;
	return function->symbol[0] && strstr(function->module_name, ".so") && strchr(path, '/') &&
	       !function_is_interpreter(symbols, function) && !python_package_length(path) &&
	       !strstr(path, "/lib/") && !strstr(path, "/lib64/") && !strstr(path, "/lib-dynload/");
}

bool python_is_library(const struct function *function)
{
	enum origin origin = origin_of(function->module_path, "");
	return origin == ORIGIN_STANDARD || origin == ORIGIN_PACKAGE;
}
