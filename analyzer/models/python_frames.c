#include "analyzer/models/python_frames.h"

#include <string.h>

/* A higher one makes a better title. */
enum origin {
	ORIGIN_NONE,
	ORIGIN_STANDARD,
	ORIGIN_GENERATED, /* by dataclasses and their like, or given to `python -c` */
	ORIGIN_BINDING, /* in a package whose own extension has made the call */
	ORIGIN_PACKAGE,
	ORIGIN_OWN,
};

#define PACKAGES "-packages/"

/* The length of the path up to the end of the name of its installed package, or 0. */
static size_t package_length(const char *path)
{
	const char *folder = strstr(path, "site" PACKAGES) ?: strstr(path, "dist" PACKAGES);
	const char *name = folder ? strchr(folder, '/') + 1 : path;
	return folder ? name - path + strcspn(name, "/.") : 0;
}

/* The path within the standard library, or NULL. */
static const char *standard_part(const char *path)
{
	const char *folder = strstr(path, "/lib/python3") ?: strstr(path, "/lib64/python3");
	const char *rest = folder ? strchr(strstr(folder, "python3"), '/') : NULL;
	return rest && !package_length(path) ? rest + 1 : NULL;
}

/* What these call is not what their own caller has asked for: that has only started a server. */
static bool is_dispatcher(const char *path)
{
	static const char *const files[] = { "asyncio/events.py", "socketserver.py", "threading.py",
					     "multiprocessing/process.py" };

	const char *part = standard_part(path);
	for (size_t index = 0; part && index < ARRAY_LENGTH(files); index++) {
		if (strcmp(part, files[index]) == 0)
			return true;
	}
	return false;
}

static enum origin origin_of(const char *path, const char *extension)
{
	size_t length = package_length(path);
	if (length)
		return length == package_length(extension) && memcmp(path, extension, length) == 0
			       ? ORIGIN_BINDING
			       : ORIGIN_PACKAGE;
	if (standard_part(path) || starts_with(path, "<frozen ") || *path == '[')
		return ORIGIN_STANDARD;
	/* A package's installer writes such a script, as in venv/bin/gunicorn. */
	const char *name = basename(path);
	bool is_launcher = name - path >= 4 && starts_with(name - 4, "bin/") && !strchr(name, '.');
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
			extension = !best && package_length(path) ? path : extension;
			continue;
		}
		if (best_origin >= ORIGIN_BINDING && is_dispatcher(path))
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

bool python_may_be_own_extension(const struct function *function)
{
	const char *path = function->module_path;
	return function->symbol[0] && strstr(function->module_name, ".so") &&
	       !module_is_interpreter(function->module_name) && !package_length(path) &&
	       !strstr(path, "/lib/") && !strstr(path, "/lib64/") && !strstr(path, "/lib-dynload/");
}
