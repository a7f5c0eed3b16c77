/* A test for a prefix, which the C library lacks. */
#pragma once

#include <stdbool.h>
#include <string.h>

static inline bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

/* The list ends with NULL. */
static inline bool starts_with_any(const char *text, const char *const *starts)
{
	for (; *starts; starts++) {
		if (starts_with(text, *starts))
			return true;
	}
	return false;
}
