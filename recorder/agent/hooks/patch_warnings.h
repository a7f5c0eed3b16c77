/* Tells the recorder which calls go unseen for want of a patch, and why. */
#pragma once

#include "recorder/agent/patches/survey.h"
#include "recorder/agent/protocol.h"

/* In all of these, a NULL or empty `path` stands for the program. */

/* Names the module's functions that have that verdict, if there are any. */
void warn_of_verdict(const struct survey *survey, enum verdict verdict, const char *path,
		     enum obstacle obstacle);

/* `what` is a plural that the path completes, such as "the calls of malloc in ". */
void warn_of(const char *what, const char *path, enum obstacle obstacle);

/* For a call of an allocator's slow path that came through none of its known functions. */
void warn_of_inlined_allocator(uintptr_t caller);
