#include "recorder/agent/calls.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>

#include "recorder/agent/code.h"
#include "recorder/agent/sampling.h"
#include "recorder/agent/writer.h"

/* An allocator's own frames are small. A caller further down is on another fiber's stack. */
enum { NESTING_DISTANCE = 16 << 10 };

#define FRAME ((const struct frame_record *)__builtin_frame_address(0))

struct call {
	const struct frame_record *frame;
	struct open_call outer;
	bool recorded;
};

/* False only while next_look_up runs, as when dlsym itself asks for memory. */
static ALWAYS_INLINE bool is_ready(void)
{
	if (UNLIKELY(!next[NEXT_FREE]))
		session_start();
	return next[NEXT_FREE];
}

/*
 * Whether the allocator made this call itself, as operator new calls malloc. The caller is then in
 * the allocator's module, or in the agent after a tail call. A new-handler or a signal handler is
 * in neither, so its calls are recorded. An open call whose frame is gone was left by an exception
 * or a longjmp, and is dropped.
 */
static __attribute__((noinline)) bool is_nested(const struct frame_record *frame)
{
	const struct open_call *open = &self.call;
	/* The unsigned distance is also too large if this frame is not below the open one. */
	if ((uintptr_t)open->frame - (uintptr_t)frame - 1 >= NESTING_DISTANCE ||
	    open->frame->return_address != open->return_address) {
		self.call.frame = NULL;
		return false;
	}
	const struct link_map *caller = module_at((void *)frame->return_address);
	return caller == module_at(open->function) || caller == module_at(&session);
}

static ALWAYS_INLINE struct call enter(const struct frame_record *frame, enum next_function which)
{
	struct call call = { .frame = frame, .recorded = session.active };
	if (UNLIKELY(self.call.frame)) {
		call.recorded &= !is_nested(frame);
		call.outer = self.call;
	}
	self.call = (struct open_call){ frame, frame->return_address, next[which] };
	return call;
}

static ALWAYS_INLINE void leave(const struct call *call)
{
	self.call.frame = NULL;
	if (UNLIKELY(call->outer.frame))
		self.call = call->outer;
}

static ALWAYS_INLINE void record_new(const struct call *call, enum record_kind kind,
				     uintptr_t address, size_t size)
{
	struct writer *writer = writer_open();
	int slot = writer ? walk_stack(writer, call->frame) : -1;
	if (slot >= 0) {
		bool unfollowed = kind == RECORD_ALLOC && session.settings.sample_interval &&
				  !sampling_follow(address);
		writer_put_event(writer, writer_stamp(), kind, unfollowed ? EVENT_UNCERTAIN : 0,
				 address, size, slot);
	} else {
		session_count_loss();
	}
	if (writer)
		writer_close();
}

/* Whether the block's free is to be sent. Ask before the free, or the address may be reused. */
static ALWAYS_INLINE bool stop_following(uintptr_t block)
{
	return block && (!session.settings.sample_interval || sampling_unfollow(block));
}

/*
 * A release that may fail is stamped before the call and written after it. Meanwhile another thread
 * can get the address, so the ring's `pending_release` makes the recorder wait with later events.
 */
struct release {
	struct preload_ring *ring; /* NULL if the release cannot be recorded */
	uint64_t stamp;
	uint64_t key;
};

static ALWAYS_INLINE struct release begin_release(void)
{
	struct writer *writer = writer_open();
	if (!writer)
		return (struct release){ 0 };
	struct release release = { writer->ring, writer_stamp(), session.key };
	if (!__libc_single_threaded)
		STORE(release.ring->pending_release, release.stamp);
	self.pending_releases++;
	writer_close();
	return release;
}

static ALWAYS_INLINE void end_release(struct release release, bool released, enum record_kind kind,
				      uintptr_t address, size_t size)
{
	/* If the thread has written since, as in a signal handler, the release is out of order. */
	bool overtaken = self.last_stamp != release.stamp && !__libc_single_threaded;
	struct writer *writer = release.ring ? writer_open() : NULL;
	if (writer && released)
		writer_put_event(writer, release.stamp, kind, overtaken ? EVENT_LATE : 0, address,
				 size, 0);
	else if (released)
		session_count_loss();
	if (release.ring && release.key == session.key) {
		STORE(release.ring->pending_release, 0);
		self.pending_releases--;
	}
	if (writer)
		writer_close();
}

/* The compiler folds this into one comparison for each row with that signature. */
static ALWAYS_INLINE bool returns_status(enum next_function which)
{
#define OR_IS(name, symbol, signature, family)                                                     \
	|| (SIGNATURE_##signature == SIGNATURE_POSIX_MEMALIGN && which == NEXT_##name)
	return false ALLOCATOR_FUNCTIONS(OR_IS);
}

void *call_allocate(uintptr_t first, uintptr_t second, uintptr_t third, enum next_function which,
		    size_t size)
{
	if (!is_ready())
		return returns_status(which) ? (void *)ENOMEM : NULL;
	bool kept = sampling_keeps(size);
	if (UNLIKELY(!session.active && !self.random))
		sampling_seed();
	struct call call = enter(FRAME, which);
	void *result = call_next(which, first, second, third);
	leave(&call);
	void *block = result;
	if (UNLIKELY(returns_status(which)))
		block = (int)(uintptr_t)result == 0 ? *(void **)first : NULL;
	if (call.recorded && kept && block)
		record_new(&call, RECORD_ALLOC, (uintptr_t)block, size);
	return result;
}

void *call_resize(uintptr_t block, uintptr_t second, uintptr_t third, enum next_function which,
		  size_t size)
{
	if (!is_ready())
		return NULL;
	bool kept = sampling_keeps(size);
	struct call call = enter(FRAME, which);
	bool followed = call.recorded && stop_following(block);
	struct release release = followed ? begin_release() : (struct release){ 0 };
	void *result = call_next(which, block, second, third);
	leave(&call);

	/* A realloc that fails keeps its block; one to no bytes frees it. */
	bool released = result || !size;
	if (followed)
		end_release(release, released, RECORD_FREE, block, 0);
	if (followed && !released && session.settings.sample_interval)
		sampling_follow(block);
	if (call.recorded && kept && result)
		record_new(&call, RECORD_ALLOC, (uintptr_t)result, size);
	return result;
}

void call_free(uintptr_t block, uintptr_t second, uintptr_t third, enum next_function which)
{
	if (!is_ready())
		return;
	struct call call = enter(FRAME, which);
	if (UNLIKELY(call.frame->return_address - loader_start < loader_size) && block)
		code_notice_loader_free(block);
	if (call.recorded && stop_following(block)) {
		struct writer *writer = writer_open();
		if (writer) {
			writer_put_event(writer, writer_stamp(), RECORD_FREE, 0, block, 0, 0);
			writer_close();
		} else {
			session_count_loss();
		}
	}
	call_next(which, block, second, third);
	leave(&call);
}

/* The recorder rounds the sizes of mappings up to pages. */

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved

EXPORT void *mmap(void *place, size_t size, int protection, int flags, int file, off_t offset)
{
	__typeof__(mmap) *function = NEXT(MMAP, mmap);
	struct call call = enter(FRAME, NEXT_MMAP);
	void *result = function(place, size, protection, flags, file, offset);
	leave(&call);
	if (call.recorded && result != MAP_FAILED && result)
		record_new(&call, RECORD_MAP, (uintptr_t)result, size);
	return result;
}

EXPORT void *mmap64(void *place, size_t size, int protection, int flags, int file, off_t offset)
	__attribute__((alias("mmap")));

EXPORT int munmap(void *place, size_t size)
{
	__typeof__(munmap) *function = NEXT(MUNMAP, munmap);
	struct call call = enter(FRAME, NEXT_MUNMAP);
	bool releases = call.recorded && place;
	struct release release = releases ? begin_release() : (struct release){ 0 };
	int result = function(place, size);
	leave(&call);
	if (releases)
		end_release(release, result == 0, RECORD_UNMAP, (uintptr_t)place, size);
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
	struct call call = enter(FRAME, NEXT_MREMAP);
	bool releases = call.recorded && old_size && !(flags & MREMAP_DONTUNMAP);
	struct release release = releases ? begin_release() : (struct release){ 0 };
	void *result = function(place, old_size, size, flags, new_place);
	leave(&call);
	if (releases)
		end_release(release, result != MAP_FAILED, RECORD_UNMAP, (uintptr_t)place,
			    old_size);
	if (call.recorded && result != MAP_FAILED)
		record_new(&call, RECORD_MAP, (uintptr_t)result, size);
	return result;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
