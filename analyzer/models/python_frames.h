/* Chooses the frame of a stack with Python in it that a person would fix. */
#pragma once

#include "analyzer/symbols/symbols.h"

/*
 * The innermost Python frame of the program's own, or else the best that there is. It is CALL_EMPTY
 * if the call has no Python frame.
 */
uint32_t python_own_frame(const struct symbols *symbols, uint32_t call, frame_filter *is_wrapper,
			  const void *context);

/* The innermost frame of an installed package that `own` has called, or CALL_EMPTY. */
uint32_t python_library_frame(const struct symbols *symbols, uint32_t call, uint32_t own);

/* Whether native code that Python has called may be an extension that the user is writing. */
bool python_may_be_own_extension(const struct symbols *symbols, const struct function *function);

/* Whether a function of Python is of the standard library or of an installed package. */
bool python_is_library(const struct function *function);
