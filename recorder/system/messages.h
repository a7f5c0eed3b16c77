/* What the recorder says on stderr. */
#pragma once

#include "common/error.h"

/* Prints one line, with the program's name in front. Control codes in it are escaped. */
void say(const char *format, ...) PRINTF_LIKE(1, 2);

/* Prints the error, if there is one, and consumes it. */
void say_error(struct error *error);

/*
 * Shows a text that the next one replaces, if stderr is a terminal. It stands at the right edge
 * and the cursor stays where it was, since a command may be writing there too.
 */
void show_status(const char *format, ...) PRINTF_LIKE(1, 2);
