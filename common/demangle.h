/* C++ and Rust symbols as their authors wrote them. */
#pragma once

#include "common/buffer.h"

/*
 * Puts the readable name in `name`, with a NUL. A symbol that is not mangled is copied. A name of
 * over 65,535 bytes loses its parameters, and if need be its end.
 */
MUST_CHECK struct error *demangle(const char *symbol, bool with_parameters, struct buffer *name);

/*
 * Whether the symbol is so long that `demangle` copies it, or of a form that can take libiberty
 * exponential time.
 */
bool demangling_is_risky(const char *symbol);

/* Takes symbols of any length. It may crash or spin, so it is for a process that can be lost. */
MUST_CHECK struct error *demangle_without_limits(const char *symbol, struct buffer *name);
