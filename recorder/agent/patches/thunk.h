/*
 * The way from a patched entry into C, and back.
 *
 * A compiler that sees a function's body may rely on the registers that it leaves alone, and call
 * it with a stack that is not aligned. So the thunk keeps every register, whatever the ABI says.
 *
 * An architecture supplies all that is declared here but thunk_is_stub and thunk_on_exception. Its
 * entry_thunk names thunk_personality in its CFI.
 */
#pragma once

#include <stdbool.h>

#include "recorder/agent/machine.h"

enum { ENTRY_ARGUMENTS = 6, STUB_SIZE = 32 };

/* The caller's registers, as the thunk has saved them. It restores them from here. */
struct entry_state {
	uintptr_t arguments[ENTRY_ARGUMENTS];
	uintptr_t result;
	uintptr_t other_registers[2];
	union {
		const struct site *site; /* on the way in */
		uintptr_t destination; /* on the way out; 0 returns to the caller */
	};
	struct frame_record frame;
};

/* What one patch stands for. */
struct site {
	void (*handle)(struct entry_state *state);
	uintptr_t entry;
	uintptr_t original; /* code that does what the function did before it was patched */
	const struct allocator_function *function;
};

/* A stub jumps here with its site. */
__attribute__((visibility("hidden"))) void entry_thunk(void);

/* Writes code that enters the thunk for the site. It can run at any address. `undoing` is as in
 * struct moved_code. */
void thunk_make_stub(uint8_t stub[STUB_SIZE], const struct site *site, uint32_t undoing);

/* Whether these bytes, of any process, are such a stub for the site at that address. */
bool thunk_is_stub(const uint8_t stub[STUB_SIZE], uintptr_t site, uint32_t undoing);

/* How many bytes a stub has pushed at this distance from its first push. Outside it, none. */
int thunk_stub_depth(uint64_t offset);

/* Called as an exception passes through the thunk, whose handler then never returns. */
extern void (*thunk_on_exception)(void);

/* Whether this thread's returns are checked against a shadow stack. */
bool thunk_has_shadow_stack(void);

/* Makes code that this process has written fit to be run, by any of its threads. */
void thunk_publish_code(uintptr_t start, size_t size);

/* The flag of mprotect that this property of a module asks for its code, or 0. */
int thunk_code_guard(uint32_t property, uint32_t value);
