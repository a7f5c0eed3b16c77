/*
 * The modules that the dynamic loader has loaded, found without its locks. glibc 2.35 has a
 * function for that. With any other C library, the agent reads the loader's list of link maps.
 */
#pragma once

#include "recorder/agent/engine/session.h"
#include "recorder/agent/hooks/optional_libc.h"

/* It comes before all else here. Returns the agent's own link map. */
const struct link_map *modules_init(void);

/* Tells one loaded module from another. NULL for an address of code in none. */
const struct link_map *module_at(const void *address);

/* The host's `find_module`. */
bool modules_find(uint64_t address, struct code_module *module);

/* The first library whose path has that part, or NULL. It must be one that is never unloaded. */
const struct link_map *module_named(const char *part);

/* Where glibc's loader is mapped, so that its calls of free can be recognised. */
extern HIDDEN uintptr_t loader_start;
extern HIDDEN uintptr_t loader_size;

/*
 * The loader frees a module's link map last, and before it can load another. That shows every
 * unloading, also those by libc itself, which calls no dlclose. Returns false if the block must
 * stay allocated, because another thread may be reading it.
 */
bool modules_notice_loader_free(struct thread *thread, uintptr_t block);

/* Whether a call of free is to go on to the allocator. */
static ALWAYS_INLINE bool modules_allow_free(struct thread *thread,
					     const struct frame_record *frame, uintptr_t block)
{
	return LIKELY(frame->return_address - loader_start >= loader_size) || !block ||
	       modules_notice_loader_free(thread, block);
}

/* Forgets the other threads of the parent, in a new child. */
void modules_follow_fork(void);
