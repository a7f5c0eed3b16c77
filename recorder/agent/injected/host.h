/*
 * The engine's host in a process that the recorder has attached to. It has no C library and no
 * thread-local storage, and starts at the first call that a patch brings to it.
 */
#pragma once

#include "recorder/agent/engine/session.h"
#include "recorder/agent/injection/layout.h"

extern HIDDEN struct orders orders;
extern HIDDEN struct accounts accounts;

/* The linker defines these. */
extern HIDDEN const Elf64_Ehdr __ehdr_start;
extern HIDDEN const char __etext[];

static inline const Elf64_Phdr *own_segments(void)
{
	return (const void *)((uintptr_t)&__ehdr_start + __ehdr_start.e_phoff);
}

/* Whether a recorder is attached. Unless it is, no mapping of the agent's may be touched. */
static inline bool host_has_recorder(void)
{
	const struct lobby *lobby = LOAD(orders.lobby);
	return lobby && !lease_has_ended(&lobby->lease);
}

/* Starts the engine unless that was done. Returns false if it has to wait for another call. */
bool host_start(struct thread *thread);
