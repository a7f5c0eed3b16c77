#include "analyzer/models/patterns.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "analyzer/models/name_tree.h"
#include "common/starts_with.h"

/* The pattern ends at `end`, and has no anchor there. */
static bool pieces_match(const char *pattern, const char *end, bool at_end, const char *text,
			 const char *text_end)
{
	bool at_start = *pattern == '^';
	pattern += at_start;
	if (at_end && pattern == end)
		return false;
	for (;; at_start = false) {
		const char *star = memchr(pattern, '*', end - pattern);
		size_t length = (star ?: end) - pattern;
		if ((size_t)(text_end - text) < length)
			return false;

		const char *earliest = at_end && !star ? text_end - length : text;
		const char *found = memmem(earliest, text_end - earliest, pattern, length);
		if (!found || (at_start && found != text))
			return false;
		if (!star)
			return true;
		text = found + length;
		pattern = star + 1;
	}
}

static bool matches_part(const char *pattern, const char *text, size_t length)
{
	if (!length)
		return false;
	/* LeakSanitizer reads no further than the first $. */
	const char *end = strchrnul(pattern, '$');
	if (pieces_match(pattern, end, *end, text, text + length))
		return true;
	if (!*end || !end[1])
		return false;
	/* Names such as Java's Outer$Inner have the character, so it also stands for itself. */
	end += strlen(end);
	bool at_end = end[-1] == '$';
	return pieces_match(pattern, end - at_end, at_end, text, text + length);
}

bool pattern_matches(const char *pattern, const char *text)
{
	return matches_part(pattern, text, strlen(text));
}

static bool is_known_by_file(const struct function *function)
{
	return function->distinct_name != function->name;
}

size_t function_pattern_length(const struct function *function)
{
	return function->symbol[0] && !is_known_by_file(function)
		       ? length_without_suffix(function->name)
		       : strlen(function->distinct_name);
}

/*
 * The compiler's copies of a function, such as parse.isra.0, come and go from build to build. A
 * Python function also goes by "NAME (FILE)", for a pattern that has that form.
 */
static bool matches_function(const char *pattern, const struct function *function)
{
	if (pattern_matches(pattern, function->name))
		return true;
	if (is_known_by_file(function))
		return strstr(pattern, " (") && pattern_matches(pattern, function->distinct_name);
	return strchr(pattern, '$') && strchr(function->name, '.') &&
	       matches_part(pattern, function->name, function_pattern_length(function));
}

/* Where /usr is merged, the loader reaches /usr/lib through the link /lib. */
static bool matches_path(const char *pattern, const char *path)
{
	return pattern_matches(pattern, path) ||
	       (starts_with(path, "/usr/lib") && pattern_matches(pattern, path + strlen("/usr")));
}

/* LeakSanitizer has the path that the loader opened, and a trace has the one that it leads to. */
static bool matches_module(const char *pattern, const char *path)
{
	if (matches_path(pattern, path))
		return true;
	/* The loader opens libz.so.1, which is a link to libz.so.1.2.13. */
	const char *suffix = strstr(basename(path), ".so.");
	char link[PATH_MAX];
	for (const char *dot = suffix ? suffix + strlen(".so") : NULL;
	     dot && (dot = strchr(dot + 1, '.')) && dot - path < PATH_MAX;) {
		snprintf(link, sizeof(link), "%.*s", (int)(dot - path), path);
		if (matches_path(pattern, link))
			return true;
	}
	return false;
}

bool pattern_matches_place(const char *pattern, const struct symbols *symbols, uint32_t place_id)
{
	const struct place *place = symbols_place(symbols, place_id);
	const struct function *function = symbols_function(symbols, place->function);
	/* LeakSanitizer has its own operator new, or leak:libstdc++ would hide every use of it. */
	if (starts_with(function->name, "operator new") &&
	    (starts_with(function->module_name, "libstdc++.") ||
	     starts_with(function->module_name, "libc++")))
		return pattern_matches(pattern, function->name);
	return matches_function(pattern, function) ||
	       matches_module(pattern, function->module_path) ||
	       pattern_matches(pattern, symbols_string(symbols, place->file));
}

size_t place_texts(const struct symbols *symbols, uint32_t place_id, const char *texts[PLACE_TEXTS])
{
	const struct place *place = symbols_place(symbols, place_id);
	const struct function *function = symbols_function(symbols, place->function);
	size_t count = 0;
	texts[count++] = function->distinct_name; /* which starts with the name */
	texts[count++] = symbols_string(symbols, place->file);
	texts[count++] = function->module_path;
	if (starts_with(function->module_path, "/usr/lib"))
		texts[count++] = function->module_path + strlen("/usr");
	return count;
}

/* Some builds of LeakSanitizer show a C function under the name of its interceptor. */
#define C_FUNCTION(name) name, "__interceptor_" name
#define OPERATOR(rest)                                                                             \
	"operator new(unsigned long" rest ")", "operator new[](unsigned long" rest ")"

bool pattern_matches_allocator(const char *pattern, enum heap_call call)
{
	static const char *const names[HEAP_CALL_COUNT][11] = {
		[BY_MALLOC] = { C_FUNCTION("malloc") },
		[BY_CALLOC] = { C_FUNCTION("calloc") },
		[BY_ALIGNED] = { C_FUNCTION("posix_memalign"), C_FUNCTION("aligned_alloc"),
				 C_FUNCTION("memalign"), C_FUNCTION("valloc"),
				 C_FUNCTION("pvalloc") },
		[BY_NEW] = { OPERATOR(""), OPERATOR(", std::nothrow_t const&"),
			     OPERATOR(", std::align_val_t"),
			     OPERATOR(", std::align_val_t, std::nothrow_t const&") },
		[BY_REALLOC] = { C_FUNCTION("realloc"), C_FUNCTION("reallocarray") },
	};
	for (const char *const *name = names[call]; *name; name++) {
		if (pattern_matches(pattern, *name))
			return true;
	}
	return false;
}
