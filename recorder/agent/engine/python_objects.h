/*
 * For --python-objects: puts the agent's functions in place of Python's allocator of objects, by
 * the interface that tracemalloc uses. An entry patch would miss calls, since builds with profile
 * feedback inline the allocator behind a comparison of its pointer.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct interpreter;

/* CPython's PyMemAllocatorEx. */
struct python_allocator {
	void *context;
	void *(*allocate)(void *context, size_t size);
	void *(*allocate_zeroed)(void *context, size_t count, size_t size);
	void *(*resize)(void *context, void *block, size_t size);
	void (*release)(void *context, void *block);
};

/* A host keeps this for as long as the process lives, since Python may call the hooks that long. */
struct python_hooks {
	uint32_t state;
	struct python_allocator original;
	struct python_allocator stand_in;
	void (*get)(int domain, struct python_allocator *allocator);
	void (*set)(int domain, const struct python_allocator *allocator);
};

/* Sets the hooks unless they are there, or were refused. Python must have a thread state by now. */
void python_objects_watch(struct interpreter *python);

/* Gives Python its allocator back, unless another hook has been put over the agent's. */
void python_objects_leave(struct python_hooks *hooks);
