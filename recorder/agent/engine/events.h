/*
 * Records an allocation, a free or a mapping for a thread. This is all that a hook needs of the
 * engine for an event, and it is inlined there because it runs in every recorded call.
 */
#pragma once

#include "recorder/agent/engine/sampling.h"
#include "recorder/agent/engine/writer.h"

static ALWAYS_INLINE void record_with_stack(struct thread *thread, const struct frame_record *frame,
					    enum record_kind kind, uintptr_t address, size_t size,
					    uintptr_t replaces)
{
	struct writer *writer = writer_open(thread);
	int slot = writer ? walk_stack(writer, frame) : -1;
	if (slot >= 0) {
		bool unfollowed = kind != RECORD_MAP && session.settings.sample_interval &&
				  !sampling_follow(address);
		writer_put_event(writer, writer_stamp(thread), kind,
				 unfollowed ? EVENT_UNCERTAIN : 0, address, size, slot, replaces);
	} else {
		session_count_loss(thread);
	}
	if (writer)
		writer_close(thread);
}

/* Records a new block or mapping, with the stack of the frame's caller. */
static ALWAYS_INLINE void record_new(struct thread *thread, const struct frame_record *frame,
				     enum record_kind kind, uintptr_t address, size_t size)
{
	record_with_stack(thread, frame, kind, address, size, 0);
}

/* The same for a block from a realloc that was given `replaces`, which may be 0. */
static ALWAYS_INLINE void record_resized(struct thread *thread, const struct frame_record *frame,
					 uintptr_t address, size_t size, uintptr_t replaces)
{
	record_with_stack(thread, frame, RECORD_REALLOC, address, size, replaces);
}

/* Whether the block's free is to be sent. Ask before the free, or the address may be reused. */
static ALWAYS_INLINE bool stop_following(uintptr_t block)
{
	return block && (!session.settings.sample_interval || sampling_unfollow(block));
}

static ALWAYS_INLINE void record_free(struct thread *thread, uintptr_t block)
{
	struct writer *writer = writer_open(thread);
	if (writer) {
		writer_put_event(writer, writer_stamp(thread), RECORD_FREE, 0, block, 0, 0, 0);
		writer_close(thread);
	} else {
		session_count_loss(thread);
	}
}

/*
 * A release that may fail is stamped before the call and written after it. Meanwhile another thread
 * can get the address, so the ring's `pending_release` makes the recorder wait with later events.
 */
struct release {
	struct ring_control *ring; /* NULL if the release cannot be recorded */
	uint64_t stamp;
	uint64_t key;
};

static ALWAYS_INLINE struct release begin_release(struct thread *thread)
{
	struct writer *writer = writer_open(thread);
	if (!writer)
		return (struct release){ 0 };
	struct release release = { writer->ring.control, writer_stamp(thread), session.key };
	if (!session_is_single_threaded())
		STORE(release.ring->pending_release, release.stamp);
	thread->pending_releases++;
	writer_close(thread);
	return release;
}

static ALWAYS_INLINE void end_release(struct thread *thread, struct release release, bool released,
				      enum record_kind kind, uintptr_t address, size_t size)
{
	/* If the thread has written since, as in a signal handler, the release is out of order. */
	bool overtaken = thread->last_stamp != release.stamp && !session_is_single_threaded();
	struct writer *writer = release.ring ? writer_open(thread) : NULL;
	if (writer && released)
		writer_put_event(writer, release.stamp, kind, overtaken ? EVENT_LATE : 0, address,
				 size, 0, 0);
	else if (released)
		session_count_loss(thread);
	if (release.ring && release.key == session.key) {
		STORE(release.ring->pending_release, 0);
		thread->pending_releases--;
	}
	if (writer)
		writer_close(thread);
}
