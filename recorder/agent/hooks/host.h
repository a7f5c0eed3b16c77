/* The preloaded library as the engine's host: it starts the engine, and keeps threads' states. */
#pragma once

#include "recorder/agent/calls/nesting.h"
#include "recorder/agent/hooks/exec_memory.h"
#include "recorder/agent/hooks/modules.h"
#include "recorder/agent/hooks/thread_stacks.h"

#define EXPORT __attribute__((visibility("default")))

/*
 * Exports a function whose name starts with versioned_ under one of glibc's symbol versions. Only a
 * reference to that very version finds it, so it stays absent for a program that merely looks.
 */
#define EXPORT_VERSION(function, symbol, version)                                                  \
	__asm__(".symver " #function ", " #symbol "@" version)

extern HIDDEN _Thread_local struct caller self;

extern HIDDEN const struct link_map *agent_module;

/* The agent's own path, as the loader was given it. */
extern HIDDEN const char *host_library;

/* Every hook may call this, since other libraries' constructors can run before the agent's. */
void host_start(void);

/* Whether host_watch_exit works for every thread. */
bool host_sees_exits(void);

/* The host's `watch_exit`, for the calling thread. */
bool host_watch_exit(struct thread *thread);
