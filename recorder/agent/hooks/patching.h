/*
 * Brings the allocator functions that interposition cannot reach to patched_call, one module at a
 * time. The callers take turns, and none calls once the session is confined.
 */
#pragma once

#include <link.h>

#include "recorder/agent/patches/patcher.h"

enum module_role {
	ROLE_PROGRAM, /* which comes before the agent, so that nothing of it is interposed */
	ROLE_LIBRARY, /* of the program's start, whose standard names the hooks may stand for */
	ROLE_LATE_LIBRARY, /* which no hook leads to, as even libc in a dlmopen namespace */
};

/*
 * Patches the module's entries, or warns. `may_have_run` says that a thread could be executing its
 * code, which bars patches unless the calling thread is the only one.
 */
void patching_patch_module(const struct link_map *map, enum module_role role, bool may_have_run);

/* Unmaps the patches of the modules for which `is_loaded` is false. */
void patching_forget_unloaded(bool (*is_loaded)(const struct link_map *map));

/* Has `handle` see each call of an empty function of the module's, even while threads run. */
enum obstacle patching_watch(const struct link_map *map, uintptr_t function,
			     void (*handle)(struct entry_state *state));

/* Whether the path names libc, or another library whose allocator the agent interposes. */
bool patching_is_provider(const char *path);

/*
 * A library that is opened with RTLD_DEEPBIND finds libc's malloc before the agent's, and so does
 * dlsym with a handle of libc. Threads may be running in that function, so its code stays as it is.
 * Instead, the dynamic symbols of the providers' allocator functions are pointed at patches.
 */
enum obstacle patching_redirect_symbols(void);
