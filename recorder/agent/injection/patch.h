/*
 * A patch that the recorder has made from outside. It lies in the target and describes itself, so
 * any recorder can undo it, also in a child that was forked meanwhile.
 *
 * The jump at a function's entry leads to the patch's gate. That decides in a few instructions
 * whether the call matters. If not, it falls through to the moved code, and else it goes to the
 * agent.
 */
#pragma once

#include <stdalign.h>

#include "common/allocator_functions.h"
#include "recorder/agent/patches/relocator.h"
#include "recorder/agent/patches/thunk.h"

/* What the agent does for a patched function. Patches are applied in this order. */
enum hook {
	HOOK_FIND_OBJECT, /* this and the next tell unwinders of the agent's own frames */
	HOOK_ITERATE_MODULES,
	HOOK_ALLOCATOR,
	HOOK_GLIBC_MALLOC, /* this and the next need no registers saved, and have a short path */
	HOOK_GLIBC_FREE,
	HOOK_SHMAT,
	HOOK_SHMDT,
	HOOK_FORK,
	HOOK_EXECVE,
	HOOK_EXECVEAT,
	HOOK_FEXECVE,
	HOOK_EXIT,
	HOOK_PRCTL,
	HOOK_SYSCALL,
	HOOK_NAME_THREAD,
	HOOK_LOADER,
	HOOK_COUNT,
};

static inline bool hook_is_for_unwinders(enum hook hook)
{
	return hook <= HOOK_ITERATE_MODULES;
}

static inline bool hook_is_for_allocator(enum hook hook)
{
	return hook >= HOOK_ALLOCATOR && hook <= HOOK_GLIBC_FREE;
}

/* The calls that the gate of HOOK_SYSCALL lets through. */
#define WATCHED_SYSTEM_CALLS SYS_seccomp, SYS_prctl, SYS_execve, SYS_execveat, SYS_exit_group

enum { GATE_SIZE = 256, GATE_LINE_BITS = 10, GATE_LINE_HASH = 0x61c88647 };

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the code starts a cache line
struct injected_patch {
	struct site site;
	struct allocator_function function; /* without its name */
	uintptr_t self;
	uintptr_t thunk;
	uintptr_t shortcut; /* what is called in the thunk's place, or 0 */
	uintptr_t stub; /* the code that enters the thunk */
	uintptr_t filter;

	uintptr_t place; /* of the jump */
	uint8_t jump[JUMP_SIZE];
	uint8_t replaced[JUMP_SIZE];
	uint8_t hook; /* enum hook */
	bool draws; /* its gate samples */
	/* A function that ends in a jump to another that is patched has the higher rank. */
	uint32_t rank;

	alignas(64) uint8_t gate[GATE_SIZE];
	struct moved_code moved;
};

static_assert(offsetof(struct injected_patch, site) == 0 &&
		      offsetof(struct injected_patch, moved.bytes) ==
			      offsetof(struct injected_patch, gate) + GATE_SIZE,
	      "a site leads to its patch, and a gate runs on into the moved code");

/*
 * What gates keep for a thread, found by a hash of its thread pointer. Threads may share a line,
 * which only mixes their draws. A zeroed line lets every call through.
 */
struct gate_line {
	alignas(64) uint64_t random;
	uint64_t interval; /* below 2^32 */
	/* The latest allocation that a gate has kept from the agent: */
	uint64_t stack_pointer; /* at the function's entry */
	uint64_t return_address;
	const struct injected_patch *patch;
	uint64_t size;
	uint64_t first_argument; /* after the heap, if it takes one */
};

/* The last two members of a line are left out for malloc, which is called most and passes on its
 * size. */
static inline bool patch_notes_arguments(const struct injected_patch *patch)
{
	return patch->function.signature != SIGNATURE_MALLOC ||
	       patch->function.family == FAMILY_CXX;
}

static inline uint32_t gate_line_of(uintptr_t thread_pointer)
{
	return (uint32_t)thread_pointer * GATE_LINE_HASH >> (32 - GATE_LINE_BITS);
}
