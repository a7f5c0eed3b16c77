/* Tells where colours and other control codes may be written. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static inline bool terminal_takes_codes(int descriptor)
{
	return isatty(descriptor) && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
}
