/*
 * Memory for the time of an exec or a spawn, in which the agent inspects the program and builds its
 * environment. A child of vfork that succeeds leaves this in its parent, which unmaps it at the
 * thread's next exec or its exit.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct exec_memory {
	char *bytes; /* NULL if none could be mapped */
	size_t size;
	uint32_t pid;
};

struct exec_memory exec_memory_map(size_t size);
void exec_memory_unmap(const struct exec_memory *memory);

/* Unmaps what a child has left with the calling thread. */
void exec_memory_reclaim(void);
