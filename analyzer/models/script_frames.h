/* Finds the function of Java or JavaScript that its virtual machine is working for. */
#pragma once

#include "analyzer/symbols/symbols.h"

struct script_frames {
	const struct symbols *symbols;
	bool has_scripts; /* some frame is of JIT code or of an interpreter */
	bool names_interpreted; /* node has given its interpreted functions frames of their own */
};

void script_frames_init(struct script_frames *scripts, const struct symbols *symbols);

/* At most one of these calls is set. */
struct served {
	uint32_t named;
	uint32_t hidden; /* the interpreter's frame, which could be that of any function */
};

/*
 * What the JVM or node allocates for a function of the program is that function's. A frame that
 * could be any function ends the search, as the one beyond it would be blamed in its place.
 */
struct served script_served(const struct script_frames *scripts, uint32_t call,
			    frame_filter *seems_own, const void *context);

static inline bool function_is_jit_code(const struct symbols *symbols,
					const struct function *function)
{
	return catalog_module(symbols->catalog, function->module)->kind == MODULE_ANONYMOUS;
}

static inline bool is_named_jit_code(const struct symbols *symbols, const struct function *function)
{
	return function->symbol[0] && function_is_jit_code(symbols, function);
}
