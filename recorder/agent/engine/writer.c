#include "recorder/agent/engine/writer.h"

#include <sys/prctl.h>

#include "recorder/agent/engine/code.h"
#include "recorder/agent/engine/connection.h"
#include "recorder/agent/engine/patience.h"
#include "recorder/agent/engine/shared_memory.h"
#include "recorder/agent/engine/writer_pool.h"

enum {
	/*
	 * A thread borrows a writer for this many events before it keeps one. libc's last frees
	 * come after a thread's destructors, and a writer first kept then would never be given
	 * back.
	 */
	BORROWINGS = 8,
	/* The first so many writers that fill a block count as busy. */
	MAX_BUSY_WRITERS = 64,
};

static_assert(UNWIND_MAX_FRAMES + PRELOAD_MAX_TEXT / 8 + 16 <= RING_BLOCK_WORDS,
	      "the largest record must fit in a block, with a RECORD_THREAD and an event");

void writer_end_thread(struct thread *thread)
{
	thread->exiting = true;
	thread->keeps_writer = false;
	/* A signal handler may have ended the thread in the middle of a release. */
	if (thread->writer && thread->key == session.key && LOAD(own.revision))
		STORE(thread->writer->ring.control->pending_release, 0);
	thread->state = THREAD_RECORDING;
	writer_close(thread);
}

void writer_give_back(struct thread *thread)
{
	struct writer *writer = thread->writer;
	if (!writer)
		return;
	thread->writer = NULL;
	if (thread->key == session.key && LOAD(own.revision))
		writer_pool_put(writer);
}

static void put_bytes(struct writer *writer, enum record_kind kind, uint64_t detail,
		      const char *bytes, size_t size)
{
	writer_put_heading(writer, writer_stamp(writer->thread), kind, detail, size);
	for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
		uint64_t word = 0;
		memcpy(&word, bytes + done, MIN(sizeof(word), size - done));
		ring_put(&writer->ring, word);
	}
	ring_publish(&writer->ring);
}

/* Once one thread has given up on the recorder, none waits until its heart beats again. */
static enum ring_room wait_for_room(struct writer *writer, size_t words)
{
	struct wakeup *has_room = &ring_pool.area->has_room;
	struct patience patience = { 0 };
	for (uint64_t last_heartbeat = 0;;) {
		uint32_t ticket = wakeup_take_ticket(has_room);
		enum ring_room room = ring_make_room(&ring_pool, &writer->ring, words);
		uint64_t heartbeat = LOAD(session.memory->heartbeat) + 1;
		if (room == RING_HAS_ROOM || session_is_dismissed() ||
		    LOAD(own.given_up_at) == heartbeat)
			return room;
		if (heartbeat != last_heartbeat)
			patience = (struct patience){ 0 };
		last_heartbeat = heartbeat;
		uint64_t start = session_stamp();
		if (!patience_sleep(&patience, has_room, ticket))
			STORE(own.given_up_at, heartbeat);
		ADD(session.memory->waited_stamps, session_stamp() - start);
	}
}

/*
 * A recorder that was killed could not end the recording, and a service would go on paying for it.
 * /proc may hide a live one, and a network namespace its socket, so both must agree.
 */
static void close_if_recorder_is_dead(void)
{
	enum { LOSSES_BETWEEN_LOOKS = 1 << 16 };
	static uint32_t losses;

	if (ADD(losses, 1) % LOSSES_BETWEEN_LOOKS == 1 && recorder_seems_dead() &&
	    !connection_is_possible())
		STORE(session.memory->closed, true);
}

bool writer_make_room(struct writer *writer, size_t words)
{
	enum { THREAD_WORDS = 2 + sizeof(writer->name) / sizeof(uint64_t) };

	struct thread *thread = writer->thread;
	enum ring_room room = ring_make_room(&ring_pool, &writer->ring, words + THREAD_WORDS);
	if (room != RING_HAS_ROOM)
		room = wait_for_room(writer, words + THREAD_WORDS);
	if (room != RING_HAS_ROOM && !session.host.lease)
		close_if_recorder_is_dead();
	if (session_is_dismissed())
		session_stop();
	if (room != RING_HAS_ROOM || !session.active) {
		thread->loss_cause = room == RING_IS_CRAMPED ? LOSS_CRAMPED : LOSS_STALLED;
		if (room == RING_IS_CRAMPED)
			shared_memory_tell_limit();
		/* The next event must come here too, for its RECORD_THREAD. */
		writer->ring.limit = 0;
		return false;
	}
	if (writer->tid != thread->tid ||
	    memcmp(writer->name, thread->name, sizeof(thread->name)) != 0) {
		writer->tid = thread->tid;
		memcpy(writer->name, thread->name, sizeof(thread->name));
		put_bytes(writer, RECORD_THREAD, thread->tid, thread->name, sizeof(thread->name));
	}
	return true;
}

bool writer_put_bytes(struct writer *writer, enum record_kind kind, uint64_t detail,
		      const char *bytes, size_t size)
{
	if (!writer_make_room(writer, 2 + howmany(size, sizeof(uint64_t)) + EVENT_WORDS))
		return false;
	put_bytes(writer, kind, detail, bytes, size);
	return true;
}

static struct writer *take_writer(struct thread *thread)
{
	struct writer *writer = writer_pool_take(thread);
	if (!writer)
		return NULL;
	writer->thread = thread;
	if (writer->tid != thread->tid)
		walk_forget_frames(&writer->walk);
	/* A thread keeps its writer between events only if its exit is sure to give it back. */
	if (++thread->borrowings > BORROWINGS && !thread->exiting && writer_may_be_kept(writer))
		thread->keeps_writer = session.host.watch_exit(thread);
	return writer;
}

/* This empties the stack slots, so it must not happen in the middle of a walk. */
static void notice_busy_writer(struct writer *writer)
{
	if (writer->is_busy || writer->ring.head < RING_BLOCK_WORDS / 2 ||
	    !writer->thread->keeps_writer || LOAD(own.busy_writers) >= MAX_BUSY_WRITERS)
		return;
	ADD(own.busy_writers, 1);
	writer->is_busy = true;
	walk_use_slots(&writer->walk, MANY_STACK_SLOTS);
}

static void identify_thread(struct thread *thread)
{
	static uint32_t unknown_tid = FIRST_MADE_UP_TID;

	if (thread->key != session.key) {
		thread->key = session.key;
		thread->writer = NULL;
		thread->keeps_writer = false;
		thread->tid = session.confined ? ADD(unknown_tid, 1) : SYSTEM_CALL(gettid);
	}
	if (!session.confined)
		SYSTEM_CALL(prctl, PR_GET_NAME, thread->name);
}

struct writer *writer_prepare(struct thread *thread)
{
	if (!session_follow_fork(thread))
		return NULL;
	uint64_t revision = LOAD(own.revision);
	if (thread->revision != revision)
		identify_thread(thread);
	thread->revision = revision;
	struct writer *writer = thread->writer = thread->writer ?: take_writer(thread);
	if (!writer)
		return NULL;
	notice_busy_writer(writer);
	walk_use_code_version(&writer->walk, code_version());
	return writer_make_room(writer, EVENT_WORDS) ? writer : NULL;
}
