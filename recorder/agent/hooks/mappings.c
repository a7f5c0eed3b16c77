/* The hooks of the functions that map memory. The recorder rounds sizes up to pages. */
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "common/old_headers.h"
#include "recorder/agent/calls/segments.h"
#include "recorder/agent/engine/events.h"
#include "recorder/agent/hooks/nesting.h"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved

EXPORT void *mmap(void *place, size_t size, int protection, int flags, int file, off_t offset)
{
	__typeof__(mmap) *function = NEXT(MMAP, mmap);
	struct call call = enter(OWN_FRAME, NEXT_MMAP);
	void *result = function(place, size, protection, flags, file, offset);
	leave(&call);
	if (call.recorded && result != MAP_FAILED && result)
		record_new(&self.thread, call.frame, RECORD_MAP, (uintptr_t)result, size);
	return result;
}

EXPORT void *mmap64(void *place, size_t size, int protection, int flags, int file, off_t offset)
	__attribute__((alias("mmap")));

EXPORT int munmap(void *place, size_t size)
{
	__typeof__(munmap) *function = NEXT(MUNMAP, munmap);
	struct call call = enter(OWN_FRAME, NEXT_MUNMAP);
	bool releases = call.recorded && place;
	struct release release = releases ? begin_release(&self.thread) : (struct release){ 0 };
	int result = function(place, size);
	leave(&call);
	if (releases)
		end_release(&self.thread, release, result == 0, RECORD_UNMAP, (uintptr_t)place,
			    size);
	return result;
}

EXPORT void *mremap(void *place, size_t old_size, size_t size, int flags, ...)
{
	va_list arguments;
	va_start(arguments, flags);
	void *new_place =
		flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : NULL;
	va_end(arguments);

	__typeof__(mremap) *function = NEXT(MREMAP, mremap);
	struct call call = enter(OWN_FRAME, NEXT_MREMAP);
	bool releases = call.recorded && old_size && !(flags & MREMAP_DONTUNMAP);
	struct release release = releases ? begin_release(&self.thread) : (struct release){ 0 };
	void *result = function(place, old_size, size, flags, new_place);
	leave(&call);
	if (releases)
		end_release(&self.thread, release, result != MAP_FAILED, RECORD_UNMAP,
			    (uintptr_t)place, old_size);
	if (call.recorded && result != MAP_FAILED)
		record_new(&self.thread, call.frame, RECORD_MAP, (uintptr_t)result, size);
	return result;
}

EXPORT void *shmat(int id, const void *place, int flags)
{
	__typeof__(shmat) *function = NEXT(SHMAT, shmat);
	struct call call = enter(OWN_FRAME, NEXT_SHMAT);
	void *result = function(id, place, flags);
	leave(&call);
	if (call.recorded)
		segment_record(&self.thread, call.frame, id, (uintptr_t)result);
	return result;
}

EXPORT int shmdt(const void *place)
{
	__typeof__(shmdt) *function = NEXT(SHMDT, shmdt);
	struct detaching detaching = segment_begin_detaching(&self.thread, (uintptr_t)place);
	int result = function(place);
	segment_end_detaching(&self.thread, &detaching, result == 0);
	return result;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
