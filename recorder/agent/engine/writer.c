#include "recorder/agent/engine/writer.h"

#include <sys/prctl.h>
#include <time.h>

#include "common/units.h"
#include "recorder/agent/engine/code.h"

enum {
	/*
	 * A thread borrows a writer for this many events before it keeps one. libc's last frees
	 * come after a thread's destructors, and a writer first kept then would never be given
	 * back.
	 */
	BORROWINGS = 8,
	/* With more threads than this, the rest take turns with the remaining writers. */
	KEPT_WRITERS = SMALL_RINGS - 64,
	/* Naps are counted, not timed, so that time spent stopped does not use patience up. */
	PATIENCE_NAPS = 2000,
};
#define NAP (500 * MICROSECOND)

static struct writer *writers[SMALL_RINGS];

void writer_end_thread(struct thread *thread)
{
	thread->exiting = true;
	thread->keeps_writer = false;
	thread->pending_releases = 0;
	thread->state = THREAD_RECORDING;
	writer_close(thread);
}

/* Sets the lowest clear bit and returns its number, or -1. Raises the count of bits ever used. */
static int take_bit(uint64_t *bits, int count, uint32_t *used)
{
	for (int start = 0; start < count; start += 64, bits++) {
		for (uint64_t seen; ~(seen = LOAD(*bits));) {
			int bit = start + __builtin_ctzll(~seen);
			if (bit >= count)
				return -1;
			if (!REPLACE(*bits, seen, seen | 1ULL << bit % 64))
				continue;
			for (uint32_t known; (known = LOAD(*used)) <= (uint32_t)bit;)
				REPLACE(*used, known, bit + 1);
			return bit;
		}
	}
	return -1;
}

static void clear_bit(uint64_t *bits, size_t bit)
{
	__atomic_and_fetch(&bits[bit / 64], ~(1ULL << bit % 64), __ATOMIC_RELEASE);
}

static size_t ring_number(const struct writer *writer)
{
	return writer->ring - session.memory->rings;
}

static void use_ring(struct writer *writer, size_t ring)
{
	bool large = ring < LARGE_RINGS;
	writer->ring = &session.memory->rings[ring];
	writer->words = session.memory->words + preload_ring_start(&session.settings, ring);
	writer->mask = (large ? session.settings.large_ring_words : SMALL_RING_WORDS) - 1;
	writer->limit = writer->head = LOAD(writer->ring->head);
	writer->tid = 0;
	walk_use_slots(&writer->walk, large ? LARGE_RING_STACKS : SMALL_RING_STACKS);
}

void writer_give_back(struct thread *thread)
{
	struct writer *writer = thread->writer;
	if (!writer || thread->pending_releases)
		return;
	thread->writer = NULL;
	if (thread->key != session.key || !LOAD(own.revision))
		return;
	size_t ring = ring_number(writer);
	if (ring < LARGE_RINGS) {
		use_ring(writer, LARGE_RINGS + writer->small_ring);
		clear_bit(own.large_rings_taken, ring);
	}
	clear_bit(own.small_rings_taken, writer->small_ring);
}

static void nap(void)
{
	if (!session.confined) {
		SYSTEM_CALL(nanosleep, (&(struct timespec){ 0, NAP }));
		return;
	}
	/* A seccomp filter may kill a thread for sleeping, so it spins instead. */
	for (uint64_t start = read_cycles();
	     read_cycles() - start < MACHINE_CYCLES_PER_NANOSECOND * NAP;)
		relax();
}

struct patience {
	uint64_t heartbeat;
	unsigned naps;
};

/* Naps, or returns false if the recorder has stalled. No thread then waits until it moves on. */
static bool wait_a_little(struct patience *patience)
{
	uint64_t heartbeat = LOAD(session.memory->heartbeat) + 1;
	if (heartbeat != patience->heartbeat)
		*patience = (struct patience){ heartbeat, 0 };
	if (++patience->naps > PATIENCE_NAPS)
		STORE(own.given_up_at, heartbeat);
	if (LOAD(own.given_up_at) == heartbeat)
		return false;
	nap();
	return true;
}

static void put_bytes(struct writer *writer, enum record_kind kind, uint64_t detail,
		      const char *bytes, size_t size)
{
	struct thread *thread = writer->thread;
	/* A pending release comes next in the ring, and a later stamp here would block it. */
	uint64_t stamp = kind == RECORD_THREAD && thread->pending_releases ? thread->last_stamp
									   : writer_stamp(thread);
	writer_put_heading(writer, stamp, kind, detail, size);
	for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
		uint64_t word = 0;
		memcpy(&word, bytes + done, MIN(sizeof(word), size - done));
		writer->words[writer->head++ & writer->mask] = word;
	}
	STORE(writer->ring->head, writer->head);
}

/* Only a thread that fills its small ring is worth the memory of a large one. */
static bool move_to_large_ring(struct writer *writer)
{
	if (ring_number(writer) < LARGE_RINGS || !writer->thread->keeps_writer)
		return false;
	int ring = take_bit(own.large_rings_taken, LARGE_RINGS, &session.memory->large_rings_used);
	if (ring >= 0)
		use_ring(writer, ring);
	return ring >= 0;
}

/* Lets the thread keep its writer between events, if its exit is sure to give it back. */
static void keep_writer(struct writer *writer)
{
	struct thread *thread = writer->thread;
	if (!thread->keeps_writer && !thread->exiting && writer->small_ring < KEPT_WRITERS)
		thread->keeps_writer = session.host.watch_exit(thread);
}

bool writer_make_room(struct writer *writer, size_t words)
{
	enum { THREAD_WORDS = 2 + sizeof(writer->name) / sizeof(uint64_t) };

	struct thread *thread = writer->thread;
	for (struct patience patience = { 0 };;) {
		if (LOAD(session.memory->closed)) {
			session_stop();
			return false;
		}
		writer->limit = LOAD(writer->ring->tail) + writer->mask + 1;
		if (writer->head + words + THREAD_WORDS <= writer->limit)
			break;
		keep_writer(writer);
		if (!move_to_large_ring(writer) && !wait_a_little(&patience)) {
			writer->limit =
				0; /* so that the next event comes here, for its RECORD_THREAD */
			return false;
		}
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
	int ring;
	struct patience patience = { 0 };
	while ((ring = take_bit(own.small_rings_taken, SMALL_RINGS,
				&session.memory->small_rings_used)) < 0) {
		if (!wait_a_little(&patience))
			return NULL;
	}
	struct writer *writer = writers[ring] ?: map_private_memory(sizeof(*writer));
	if (!writer) {
		clear_bit(own.small_rings_taken, ring);
		return NULL;
	}
	writers[ring] = writer;
	writer->thread = thread;
	if (writer->key != session.key) {
		writer->key = session.key;
		writer->small_ring = ring;
		use_ring(writer, LARGE_RINGS + ring);
	}
	if (writer->tid != thread->tid)
		walk_forget_frames(&writer->walk);
	if (++thread->borrowings > BORROWINGS)
		keep_writer(writer);
	return writer;
}

static void identify_thread(struct thread *thread)
{
	static uint32_t unknown_tid = FIRST_MADE_UP_TID;

	if (thread->key != session.key) {
		thread->key = session.key;
		thread->writer = NULL;
		thread->keeps_writer = false;
		thread->pending_releases = 0;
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
	walk_use_code_version(&writer->walk, code_version());
	return writer_make_room(writer, EVENT_WORDS) ? writer : NULL;
}
