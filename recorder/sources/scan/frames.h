/* What a stopped thread's frames tell a scan. All of this runs on the recorder's main thread. */
#pragma once

#include "recorder/sources/scan/subject.h"
#include "recorder/targets/ptrace/registers.h"

enum allocator_use {
	ALLOCATOR_UNUSED,
	ALLOCATOR_IN_AGENT, /* which may be recording a call */
	ALLOCATOR_IN_CALL,
	ALLOCATOR_IN_REALLOC,
};

/* Whether the thread is in a call of an allocator. `memory` is from memory_open. */
enum allocator_use frames_find_allocator(const struct scan_modules *modules, int memory,
					 const struct registers *registers, bool is_leaving);

/*
 * Fills in the thread's frames from the snapshot. A leaving thread then has the stack and the
 * registers of the function that called exit, since the frames below are built on stale pointers.
 */
MUST_CHECK struct error *frames_describe(const struct subject *subject,
					 const struct registers *registers,
					 struct subject_thread *thread);
