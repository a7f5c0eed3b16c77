/*
 * Reads and writes another process's memory as a debugger does, code included.
 *
 * A descriptor stands for one image. After an exec all access through it fails, so it can never
 * change the new program by mistake.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns a descriptor, or -1 with errno set. */
int memory_open(uint32_t tid);

bool memory_read(int memory, uint64_t address, void *bytes, size_t size);
bool memory_write(int memory, uint64_t address, const void *bytes, size_t size);

/* Whether the image has ended, by an exit or an exec. */
bool memory_is_gone(int memory);

/* Whether the process runs in its parent's memory, as a child of vfork does until its exec. */
bool memory_is_borrowed(uint32_t pid);
