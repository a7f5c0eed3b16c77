/*
 * Records an allocation, a free or a mapping for a thread. This is all that a hook needs of the
 * engine for an event, and it is inlined there because it runs in every recorded call.
 *
 * A signal handler may make an event while its thread is writing another. A deputy then stands in
 * for the thread: a copy of its state, which borrows a second writer for that one event.
 */
#pragma once

#include "recorder/agent/engine/sampling.h"
#include "recorder/agent/engine/writer_pool.h"

/*
 * A release that may fail is stamped before the call and written after it, and its writer stays
 * open in between. Meanwhile another thread or a deputy can get the address, so the ring's
 * `pending_release` makes the recorder wait with later events.
 */
struct release {
	struct writer *writer; /* NULL if the release cannot be recorded */
	uint64_t stamp;
	uint64_t key;
	bool by_deputy;
	uint8_t loss_cause;
};

void deputy_record_new(struct thread *thread, const struct frame_record *frame,
		       enum record_kind kind, uintptr_t address, size_t size, uintptr_t replaces);
void deputy_record_free(struct thread *thread, uintptr_t block);
struct release deputy_begin_release(struct thread *thread);

static ALWAYS_INLINE void record_with_stack(struct thread *thread, const struct frame_record *frame,
					    enum record_kind kind, uintptr_t address, size_t size,
					    uintptr_t replaces)
{
	if (UNLIKELY(thread->state)) {
		deputy_record_new(thread, frame, kind, address, size, replaces);
		return;
	}
	struct writer *writer = writer_open(thread);
	int slot = writer ? writer_take_stack(writer, frame) : -1;
	if (slot >= 0) {
		bool unfollowed = kind != RECORD_MAP && session.settings.sample_interval &&
				  !sampling_follow(address);
		writer_put_event(writer, writer_stamp(thread), kind,
				 unfollowed ? EVENT_UNCERTAIN : 0, address, size, slot, replaces);
	} else {
		session_count_loss(thread->loss_cause);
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
	if (UNLIKELY(thread->state)) {
		deputy_record_free(thread, block);
		return;
	}
	struct writer *writer = writer_open(thread);
	if (writer) {
		writer_put_event(writer, writer_stamp(thread), RECORD_FREE, 0, block, 0, 0, 0);
		writer_close(thread);
	} else {
		session_count_loss(thread->loss_cause);
	}
}

static ALWAYS_INLINE struct release begin_release(struct thread *thread)
{
	if (UNLIKELY(thread->state))
		return deputy_begin_release(thread);
	struct writer *writer = writer_open(thread);
	if (!writer)
		return (struct release){ .loss_cause = thread->loss_cause };
	uint64_t stamp = writer_stamp(thread);
	STORE(writer->ring.control->pending_release, stamp);
	return (struct release){ writer, stamp, .key = session.key };
}

static ALWAYS_INLINE void end_release(struct thread *thread, struct release release, bool released,
				      enum record_kind kind, uintptr_t address, size_t size)
{
	if (UNLIKELY(!release.writer)) {
		if (released)
			session_count_loss(release.loss_cause);
		return;
	}
	/* If a signal handler has forked meanwhile, the writer and the block are the parent's. */
	bool is_own = release.key == session.key && LOAD(own.revision);
	if (is_own && released)
		writer_put_event(release.writer, release.stamp, kind, 0, address, size, 0, 0);
	if (is_own)
		STORE(release.writer->ring.control->pending_release, 0);
	if (LIKELY(!release.by_deputy))
		writer_close(thread);
	else if (is_own)
		writer_pool_put(release.writer);
}
