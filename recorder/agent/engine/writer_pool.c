#include "recorder/agent/engine/writer_pool.h"

#include "recorder/agent/engine/patience.h"
#include "recorder/agent/engine/room.h"
#include "recorder/agent/engine/shared_memory.h"

/* In each word of `own.rings_taken`, these are the rings whose writers are never kept. */
#define SHARED_RINGS UINT64_C(0x0002000200020002)

static_assert(SHARED_RINGS >> RING_OF_LAST_RESORT & 1, "the last resort is for every thread");

static struct writer *writers[MAX_RINGS];

bool writer_may_be_kept(const struct writer *writer)
{
	return !(SHARED_RINGS >> writer->number % 64 & 1);
}

static void free_ring(uint32_t ring)
{
	__atomic_and_fetch(&own.rings_taken[ring / 64], ~(1ULL << ring % 64), __ATOMIC_SEQ_CST);
}

void writer_pool_put(struct writer *writer)
{
	free_ring(writer->number);
	if (LIKELY(!wakeup_is_awaited(&own.has_writer)))
		return;
	/* Under a filter this thread wakes nobody, and one that sleeps from before finishes its
	 * nap. */
	if (session.confined)
		wakeup_void_tickets(&own.has_writer);
	else
		wakeup_wake(&own.has_writer, 1);
}

/* The caller has taken the ring. NULL if there is no room for its writer or its first block. */
static struct writer *open_writer(uint32_t ring)
{
	struct writer *writer = writers[ring];
	if (!writer) {
		bool is_essential = ring <= RING_OF_LAST_RESORT;
		writer = is_essential ? map_private_memory(sizeof(*writer))
				      : room_map(sizeof(*writer));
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

/* Tries the lowest free one of these rings. If that has no room, no higher one would. */
static struct writer *try_rings(uint64_t wanted)
{
	for (uint32_t start = 0; start < MAX_RINGS; start += 64) {
		uint64_t *bits = &own.rings_taken[start / 64];
		for (uint64_t seen; ~(seen = LOAD(*bits)) & wanted;) {
			uint32_t ring = start + __builtin_ctzll(~seen & wanted);
			if (!REPLACE(*bits, seen, seen | 1ULL << ring % 64))
				continue;
			struct writer *writer = open_writer(ring);
			if (!writer)
				free_ring(ring);
			return writer;
		}
	}
	return NULL;
}

static struct writer *try_all_rings(void)
{
	return try_rings(~SHARED_RINGS) ?: try_rings(SHARED_RINGS);
}

/*
 * The threads that have the writers may be unable to go on, as when a garbage collector has
 * suspended them. So this wait too ends without progress, and none follows until there is some.
 */
static struct writer *wait_for_writer(void)
{
	struct patience patience = { 0 };
	for (uint32_t last_ticket = 0;;) {
		uint32_t ticket = wakeup_take_ticket(&own.has_writer);
		struct writer *writer = try_all_rings();
		if (writer || LOAD(own.writers_given_up_at) == ticket)
			return writer;
		if (ticket != last_ticket || writers_wait_for_recorder())
			patience = (struct patience){ 0 };
		last_ticket = ticket;
		if (!patience_sleep(&patience, &own.has_writer, ticket))
			STORE(own.writers_given_up_at, ticket);
	}
}

struct writer *writer_pool_take(struct thread *thread)
{
	struct writer *writer = try_all_rings() ?: wait_for_writer();
	if (!writer)
		thread->loss_cause = writers[RING_OF_LAST_RESORT] ? LOSS_NO_TURN : LOSS_NO_MEMORY;
	return writer;
}
