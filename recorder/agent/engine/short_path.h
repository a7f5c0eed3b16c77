/*
 * Records the commonest events with few instructions and no saved registers: those of a thread that
 * has its writer ready, where every call is recorded and stamps are cycles. If these return false,
 * nothing has happened, and events.h must do the work.
 */
#pragma once

#include "recorder/agent/engine/writer.h"

static ALWAYS_INLINE void short_path_close(struct thread *thread)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	thread->state = THREAD_OUTSIDE;
}

static ALWAYS_INLINE struct writer *short_path_open(struct thread *thread)
{
	if (UNLIKELY(thread->state))
		return NULL;
	thread->state = THREAD_RECORDING;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	/* Outside an event, a thread has a writer only if it keeps that. */
	struct writer *writer = thread->writer;
	if (LIKELY(writer && thread->revision == LOAD(own.revision) &&
		   ring_has_room(&writer->ring, EVENT_WORDS)))
		return writer;
	short_path_close(thread);
	return NULL;
}

static ALWAYS_INLINE uint64_t short_path_stamp(struct thread *thread)
{
	uint64_t stamp = session_stamp_in_cycles();
	return thread->last_stamp = MAX(stamp, thread->last_stamp + 1);
}

static ALWAYS_INLINE bool short_path_record_free(struct thread *thread, uintptr_t block)
{
	struct writer *writer = short_path_open(thread);
	if (UNLIKELY(!writer))
		return false;
	writer_put_event(writer, short_path_stamp(thread), RECORD_FREE, 0, block, 0, 0, 0);
	short_path_close(thread);
	return true;
}

static ALWAYS_INLINE bool short_path_record_new(struct thread *thread,
						const struct frame_record *frame,
						enum record_kind kind, uintptr_t block, size_t size)
{
	struct writer *writer = short_path_open(thread);
	if (UNLIKELY(!writer))
		return false;
	int slot = writer_take_stack(writer, frame);
	if (LIKELY(slot >= 0))
		writer_put_event(writer, short_path_stamp(thread), kind, 0, block, size, slot, 0);
	else
		session_count_loss(thread->loss_cause);
	short_path_close(thread);
	return true;
}
