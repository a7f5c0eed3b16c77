/* Writes a thread's records into a ring, and waits for the recorder when that is full. */
#pragma once

#include "recorder/agent/engine/python.h"
#include "recorder/agent/engine/session.h"
#include "recorder/agent/engine/walk.h"
#include "recorder/agent/ring/producer.h"

struct writer {
	struct ring_producer ring;
	struct thread *thread; /* the one that has it now */
	uint64_t key; /* of the image that it was last used in */
	uint32_t tid; /* the one in the ring's last RECORD_THREAD */
	uint32_t number; /* of its ring */
	bool is_busy; /* and so is worth the memory for many stack slots and for shortcuts */
	char name[16];
	struct walk walk;
	struct python_workspace *python; /* NULL until one of its stacks has Python in it */
	char text[2 * PRELOAD_MAX_TEXT]; /* the target's stack may be too small for this */
};

/* Room for the largest event. A writer that opens has it, and keeps it after other records. */
enum { EVENT_WORDS = 4 };

/* The host calls this as a thread exits, if it has promised to. */
void writer_end_thread(struct thread *thread);

/* The slow path of writer_open: follows a fork, takes a writer and makes room for an event. */
struct writer *writer_prepare(struct thread *thread);

void writer_give_back(struct thread *thread);

/* Sleeps while the ring is full and the recorder makes progress. Failure sets `loss_cause`. */
bool writer_make_room(struct writer *writer, size_t words);

static inline void writer_close(struct thread *thread)
{
	if (UNLIKELY(!thread->keeps_writer))
		writer_give_back(thread);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	thread->state = THREAD_OUTSIDE;
}

/* NULL if nothing can be written now, as in a signal handler that interrupts the agent. */
static inline struct writer *writer_open(struct thread *thread)
{
	if (UNLIKELY(thread->state))
		return NULL;
	thread->state = THREAD_RECORDING;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	struct writer *writer = thread->writer;
	if (UNLIKELY(!writer || thread->revision != LOAD(own.revision) ||
		     !ring_has_room(&writer->ring, EVENT_WORDS)) &&
	    !(writer = writer_prepare(thread)))
		writer_close(thread);
	return writer;
}

/* Returns the slot for the whole stack of that frame's caller, or -1 if the ring has no room. */
static inline int writer_take_stack(struct writer *writer, const struct frame_record *frame)
{
	int slot = walk_stack(writer, frame);
	return UNLIKELY(writer->python) ? python_extend_stack(writer, slot) : slot;
}

/* A thread's stamps never repeat, which keeps its events in order when it changes rings. */
static inline uint64_t writer_stamp(struct thread *thread)
{
	uint64_t stamp = session_stamp();
	return thread->last_stamp = MAX(stamp, thread->last_stamp + 1);
}

static inline void writer_put_event(struct writer *writer, uint64_t stamp, enum record_kind kind,
				    unsigned flags, uint64_t address, uint64_t size, unsigned slot,
				    uint64_t replaces)
{
	/* The copy stays in registers, since no word that is put could overwrite it. */
	struct ring_producer ring = writer->ring;
	ring_put(&ring, stamp << RECORD_STAMP_SHIFT | flags << RECORD_FLAGS_SHIFT | kind);
	ring_put(&ring, address);
	if (record_event_words(kind) > 2)
		ring_put(&ring, size << RECORD_LOW_BITS | slot);
	if (record_event_words(kind) > 3)
		ring_put(&ring, replaces);
	writer->ring.head = ring.head;
	ring_publish(&ring);
}

/* Begins a record of bytes, for which the caller has made room. Its words follow. */
static inline void writer_put_heading(struct writer *writer, uint64_t stamp, enum record_kind kind,
				      uint64_t detail, size_t size)
{
	ring_put(&writer->ring, stamp << RECORD_STAMP_SHIFT | kind);
	ring_put(&writer->ring, detail << RECORD_LOW_BITS | size);
}

bool writer_put_bytes(struct writer *writer, enum record_kind kind, uint64_t detail,
		      const char *bytes, size_t size);
