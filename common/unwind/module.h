/* What one module offers an unwinder. Its addresses are all its own, or all a process's. */
#pragma once

#include "common/unwind/eh_frame.h"
#include "common/unwind/go_code.h"

/* Any of them may be empty. */
struct unwind_tables {
	struct eh_frame frames;
	struct eh_frame debug_frames;
	struct go_code go;
	/* V8 embeds code that it has compiled itself. That has no CFI, and keeps frame pointers. */
	bool has_v8;
};

/* A module that exports this function has V8. */
#define V8_SYMBOL "_ZN2v87Isolate10GetCurrentEv"

enum { CODE_WINDOW_SIZE = 256 };

struct unwind_module {
	struct unwind_tables tables;
	uint64_t entry; /* its entry point, or 0 */
	/* Copies at most `size` bytes of its code, and returns their number. */
	size_t (*read_code)(void *context, uint64_t address, uint8_t *bytes, size_t size);
	void *context;

	/* What was last read. A new module starts with a size of 0. */
	uint64_t window_start;
	size_t window_size;
	uint8_t window[CODE_WINDOW_SIZE];
};

bool unwind_module_find_fde(const struct unwind_module *module, uint64_t address, struct fde *fde);

/* The code from the address on: enough for an instruction, unless it ends. Valid until next time.
 */
struct cursor unwind_module_code(struct unwind_module *module, uint64_t address);

/* Whether the code at the address starts with the bytes of this string literal. */
#define CODE_IS(module, address, literal)                                                          \
	unwind_module_has(module, address, literal, sizeof(literal) - 1)
bool unwind_module_has(struct unwind_module *module, uint64_t address, const char *bytes,
		       size_t size);
