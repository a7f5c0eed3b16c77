#include "recorder/agent/engine/writer_pool.h"

#include "recorder/agent/engine/patience.h"
#include "recorder/agent/engine/room.h"
#include "recorder/agent/engine/shared_memory.h"

/* The shared rings lie evenly among the others, from the ring of last resort on. */
enum { SHARED_RING_STEP = MAX_RINGS / SHARED_RING_COUNT };
#define SHARED_RING_BITS (UINT64_MAX / ((1 << SHARED_RING_STEP) - 1) << RING_OF_LAST_RESORT)

static_assert(64 % SHARED_RING_STEP == 0, "each word of `own.rings_taken` has the same ones");

/*
 * Only deputies take this shared ring, since the threads that they stand in for may hold all the
 * others.
 */
enum {
	DEPUTIES_INDEX = 1,
	RING_OF_DEPUTIES = DEPUTIES_INDEX * SHARED_RING_STEP + RING_OF_LAST_RESORT
};

static struct writer *writers[MAX_RINGS];

static bool is_shared(uint32_t ring)
{
	return ring % SHARED_RING_STEP == RING_OF_LAST_RESORT;
}

bool writer_may_be_kept(const struct writer *writer)
{
	return !is_shared(writer->number);
}

/* The full barrier makes the caller see the ticket of any thread that has found the ring taken. */
static void free_ring(uint32_t ring)
{
	if (is_shared(ring))
		__atomic_store_n(&own.borrowers[ring / SHARED_RING_STEP], 0, __ATOMIC_SEQ_CST);
	else
		__atomic_and_fetch(&own.rings_taken[ring / 64], ~(1ULL << ring % 64),
				   __ATOMIC_SEQ_CST);
}

void writer_pool_put(struct writer *writer)
{
	/* Not every thread that sleeps can use the deputies' ring. */
	int sleepers = writer->number == RING_OF_DEPUTIES ? INT32_MAX : 1;
	free_ring(writer->number);
	if (UNLIKELY(wakeup_is_awaited(&own.has_writer)))
		patience_wake(&own.has_writer, sleepers);
}

/* The caller has taken the ring. NULL if there is no room for its writer or its first block. */
static struct writer *open_writer(uint32_t ring)
{
	struct writer *writer = writers[ring];
	if (!writer) {
		bool is_essential = ring <= RING_OF_LAST_RESORT || ring == RING_OF_DEPUTIES;
		writer = is_essential ? room_take(sizeof(*writer)) : room_map(sizeof(*writer));
		writers[ring] = writer;
	}
	if (!writer || writer->key == session.key)
		return writer;
	if (!ring_open(&ring_pool, &writer->ring, ring))
		return NULL;
	writer->key = session.key;
	writer->number = ring;
	writer->tid = 0;
	writer->is_busy = false;
	walk_use_slots(&writer->walk, FEW_STACK_SLOTS);
	return writer;
}

static struct writer *open_or_free(uint32_t ring)
{
	struct writer *writer = open_writer(ring);
	if (!writer)
		free_ring(ring);
	return writer;
}

/* These two try the lowest free ring of their kind. If that has no room, no higher one would. */
static struct writer *try_own_ring(void)
{
	for (uint32_t start = 0; start < MAX_RINGS; start += 64) {
		uint64_t *bits = &own.rings_taken[start / 64];
		for (uint64_t seen; ~((seen = LOAD(*bits)) | SHARED_RING_BITS);) {
			uint32_t ring = start + __builtin_ctzll(~(seen | SHARED_RING_BITS));
			if (REPLACE(*bits, seen, seen | 1ULL << ring % 64))
				return open_or_free(ring);
		}
	}
	return NULL;
}

static struct writer *try_shared_ring(const struct thread *thread)
{
	for (uint32_t index = 0; index < SHARED_RING_COUNT; index++) {
		if ((index != DEPUTIES_INDEX || thread->is_deputy) && !LOAD(own.borrowers[index]) &&
		    REPLACE(own.borrowers[index], 0, thread->tid))
			return open_or_free(index * SHARED_RING_STEP + RING_OF_LAST_RESORT);
	}
	return NULL;
}

static struct writer *try_all_rings(const struct thread *thread)
{
	return try_own_ring() ?: try_shared_ring(thread);
}

static void give_up(uint32_t ticket, bool awaits_recorder)
{
	enum loss_cause cause = LOSS_NO_TURN;
	if (!writers[RING_OF_LAST_RESORT])
		cause = LOSS_NO_MEMORY;
	else if (awaits_recorder)
		cause = writers[MAX_RINGS - 1] ? LOSS_STALLED : LOSS_CRAMPED;
	shared_memory_tell_limit();
	STORE(own.writers_loss_cause, cause);
	STORE(own.writers_given_up_at, ticket);
}

/*
 * The threads that have the writers may wait for the recorder, or be unable to go on, as when a
 * garbage collector has suspended them. So this wait too ends without progress, and none follows
 * until there is some.
 */
static struct writer *wait_for_writer(const struct thread *thread)
{
	struct patience patience = { 0 };
	uint64_t last_heartbeat = 0;
	for (uint32_t last_ticket = 0;;) {
		uint32_t ticket = wakeup_take_ticket(&own.has_writer);
		struct writer *writer = try_all_rings(thread);
		if (writer || LOAD(own.writers_given_up_at) == ticket)
			return writer;
		bool awaits_recorder = wakeup_is_awaited(&ring_pool.area->has_room);
		uint64_t heartbeat = awaits_recorder ? LOAD(session.memory->heartbeat) : 0;
		if (ticket != last_ticket || heartbeat != last_heartbeat)
			patience = (struct patience){ 0 };
		last_ticket = ticket;
		last_heartbeat = heartbeat;
		patience.awaited_tid = awaits_recorder ? 0 : LOAD(own.borrowers[0]);
		if (!patience_sleep(&patience, &own.has_writer, ticket))
			give_up(ticket, awaits_recorder);
	}
}

struct writer *writer_pool_take(struct thread *thread)
{
	struct writer *writer = try_all_rings(thread);
	if (!writer && LOAD(own.borrowers[DEPUTIES_INDEX]) == thread->tid)
		thread->loss_cause = LOSS_INTERRUPTED;
	else if (!writer && !(writer = wait_for_writer(thread)))
		thread->loss_cause = LOAD(own.writers_loss_cause);
	return writer;
}
