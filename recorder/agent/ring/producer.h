/* The agent's end of a ring. Nothing here waits, and all of it is freestanding. */
#pragma once

#include "recorder/agent/ring/area.h"

/* Blocks are mapped in segments, as they are needed. Each doubles the number that is mapped. */
enum { RING_SEGMENTS = 15 };

static inline uint32_t ring_segment_start(unsigned segment)
{
	return segment ? RING_MIN_BLOCKS << (segment - 1) : 0;
}

/* What the producers of one area share, in memory of their own. */
struct ring_pool {
	struct ring_area *area;
	uint32_t block_count;
	struct ring_block *segments[RING_SEGMENTS];
	/* Maps the segment after `last` if it can. Several threads may call it at once. */
	void (*map_segment)(struct ring_pool *pool, unsigned last);
};

struct ring_producer {
	uint64_t *words;
	uint64_t head;
	uint64_t limit; /* how far the head can go without ring_make_room */
	struct ring_control *control;
	struct ring_block *block;
	uint64_t block_start; /* the position at which the ring came to that block */
};

enum ring_room {
	RING_HAS_ROOM,
	RING_IS_FULL, /* the consumer allows no further block */
	RING_IS_CRAMPED, /* it does, but the area has none, or it could not be mapped */
};

/* Takes a zeroed area, in which the first segment follows the header. */
void ring_pool_start(struct ring_pool *pool, struct ring_area *area, uint32_t block_count);

/* Maps segments ahead of need, until that many blocks are mapped or one is refused. */
bool ring_pool_provide(struct ring_pool *pool, uint32_t block_count);

/* Opens a ring that has never been open. False if there is no block for it. */
bool ring_open(struct ring_pool *pool, struct ring_producer *producer, uint32_t ring);

/*
 * Makes room for at most a block's words, which the consumer will find in one piece. It may publish
 * what was put, so it must come between records.
 */
enum ring_room ring_make_room(struct ring_pool *pool, struct ring_producer *producer, size_t words);

static inline bool ring_has_room(const struct ring_producer *producer, size_t words)
{
	return producer->head + words <= producer->limit;
}

static inline void ring_put(struct ring_producer *producer, uint64_t word)
{
	producer->words[producer->head++ % RING_BLOCK_WORDS] = word;
}

/* Lets the consumer see all that was put. */
static inline void ring_publish(struct ring_producer *producer)
{
	STORE(producer->control->head, producer->head);
}
