/*
 * Makes a call to the allocator, and records it unless the allocator made it itself.
 *
 * The stack is taken from the return address, so a hook must end in a tail call of these.
 */
#pragma once

#include "recorder/agent/hooks/next.h"

/* With SIGNATURE_POSIX_MEMALIGN, the block goes where `first` points and a status is returned. */
void *call_allocate(uintptr_t first, uintptr_t second, uintptr_t third, enum next_function which,
		    size_t size, enum heap_call by);

/* With no open call around it and none within, a call needs no bookkeeping. */
static ALWAYS_INLINE bool may_take_short_path(void)
{
	return session.takes_short_path && !self.call.frame;
}

/* These two are for malloc and free themselves, where they may take the short path. */
void *call_plain_malloc(size_t size);
void call_plain_free(uintptr_t block);

void *call_resize(uintptr_t block, uintptr_t second, uintptr_t third, enum next_function which,
		  size_t size);

void call_free(uintptr_t block, uintptr_t second, uintptr_t third, enum next_function which);
