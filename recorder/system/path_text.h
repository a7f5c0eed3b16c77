/* A path, or a message about one, as a value that needs no freeing. */
#pragma once

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/macros.h"
#include "common/shell_word.h"

/* A path that was cut to fit is still too long for the kernel, so it cannot name another file. */
struct path_text {
	char text[PATH_MAX + 1];
};

PRINTF_LIKE(1, 2) static inline struct path_text path_printf(const char *format, ...)
{
	struct path_text path;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(path.text, sizeof(path.text), format, arguments);
	va_end(arguments);
	return path;
}

/* The path as an argument of a command that a message suggests, where it must not be an option. */
static inline struct path_text path_argument(const char *path)
{
	struct buffer word CLEANUP(buffer_deinit) = { 0 };
	shell_word_put(&word, path);
	return path_printf("%s%s", path[0] == '-' ? "./" : "",
			   word.failed ? "FILE" : (const char *)word.bytes);
}
