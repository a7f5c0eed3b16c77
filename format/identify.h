/*
 * Says what a file is that does not start as a trace does. Each function returns what to say after
 * the file's name, or NULL if it does not know the file.
 */
#pragma once

#include "common/cursor.h"

/* Knows archives, which may hold an intact trace, programs, and other profilers' files. */
const char *identify_by_magic(struct cursor start);

/* Knows web pages, and traces that were transferred as text. */
const char *identify_text(struct cursor start);
