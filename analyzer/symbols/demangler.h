/*
 * Demangles the symbols of a trace, which may be hostile. Those that could overflow libiberty's
 * stack or keep it busy go to a worker, and stay as they are if that fails.
 */
#pragma once

#include "common/buffer.h"
#include "format/catalog.h"

/* A zeroed demangler is ready. */
struct demangler {
	id_list names; /* by string; 0 until it is known */
	unsigned failures;
	struct buffer text;
};

void demangler_deinit(struct demangler *demangler);

/* Both ids are strings of the catalog. A JIT's name loses the mark of its tier. */
MUST_CHECK struct error *demangler_name(struct demangler *demangler, struct catalog *catalog,
					uint32_t symbol, uint32_t *name);

/* For a symbol on its own. Puts the name in `name`, with a NUL. */
MUST_CHECK struct error *demangle_safely(const char *symbol, struct buffer *name);
