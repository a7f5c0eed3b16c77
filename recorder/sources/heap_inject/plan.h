/*
 * Which functions of one binary get a patch, and what else the agent must know of that file.
 *
 * Every definition of an allocator's function is patched, in every module. One that another has
 * displaced is never called, and one that a wrapper calls is recognised as nested.
 */
#pragma once

#include "recorder/agent/injection/layout.h"
#include "recorder/targets/binary.h"

/* Addresses are the binary's own. */
struct planned_patch {
	uint64_t address;
	uint64_t size;
	enum hook hook;
	const struct allocator_function *function; /* NULL unless it is an allocator's */
	struct displaced displaced;
	uint32_t rank;
	uint8_t code[32]; /* the function's start, which holds all that is displaced */
};

struct patch_plan {
	VECTOR(struct planned_patch) patches;
	bool has_allocator;
	char unmovable[128]; /* the names of the needed functions that cannot be patched */
	uint64_t single_threaded; /* glibc's variable, or 0 */
	uint64_t clock_gettime; /* the vDSO's function, or 0 */
	uint64_t segments; /* where the program headers are loaded */
	uint64_t segment_count;
	uint64_t checksum;
	uint64_t code_end; /* of the last executable segment, after which its page is unused */
};

MUST_CHECK struct error *patch_plan_create(struct binary *binary, struct patch_plan **plan);
void patch_plan_destroy(struct patch_plan *plan);
DEFINE_AUTO(struct patch_plan, patch_plan_destroy)

/* Whether a function of that name may get a patch, so that no uprobe can be set on it. */
bool is_ever_patched(const char *name);
