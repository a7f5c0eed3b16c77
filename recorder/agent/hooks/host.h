/* The preloaded library as the engine's host: it starts the engine, and keeps threads' states. */
#pragma once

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

/* A call into the allocator that has not returned, or was left by a jump. */
struct open_call {
	const struct frame_record *frame;
	uint64_t return_address;
	const void *function;
};

struct hooked_thread {
	struct thread thread;
	struct open_call call;
	struct thread_stack stack;
	struct exec_memory left_by_child;
};

extern HIDDEN _Thread_local struct hooked_thread self;

extern HIDDEN const struct link_map *agent_module;

/* The agent's own path, as the loader was given it. */
extern HIDDEN const char *host_library;

/* Every hook may call this, since other libraries' constructors can run before the agent's. */
void host_start(void);

/* Whether host_watch_exit works for every thread. */
bool host_sees_exits(void);

/* The host's `watch_exit`, for the calling thread. */
bool host_watch_exit(struct thread *thread);
