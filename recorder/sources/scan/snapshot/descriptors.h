/*
 * Finds the C library's descriptor of a thread in a snapshot.
 *
 * An architecture implements thread_layout_at, and its descriptors.h has:
 * - STORAGE_DIRECTION, in which thread-local variables lie from the thread pointer;
 * - offsets in a descriptor. In glibc's, the word at DESCRIPTOR_MARK points to DESCRIPTOR_MARKED.
 *   musl's starts with its own address, and links to the previous thread and then the next.
 */
#pragma once

#include "recorder/sources/scan/snapshot/snapshot.h"

#if defined(__x86_64__)
#include "recorder/sources/scan/snapshot/arch/x86_64/descriptors.h"
#elif defined(__aarch64__)
#include "recorder/sources/scan/snapshot/arch/aarch64/descriptors.h"
#endif

enum { DESCRIPTOR_SIZE = 2560 }; /* at most, in any C library */

/* What a thread pointer leads to. Both are 0 if it is no C library's. */
struct thread_layout {
	uint64_t descriptor;
	uint64_t table; /* of the modules' thread-local storage: the DTV */
};

struct thread_layout thread_layout_at(struct snapshot_reader *reader, uint64_t pointer);

static inline bool is_descriptor_of_glibc(struct snapshot_reader *reader, uint64_t address)
{
	return snapshot_word(reader, address + DESCRIPTOR_MARK) == address + DESCRIPTOR_MARKED;
}
