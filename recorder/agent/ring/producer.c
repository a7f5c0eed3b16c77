#include "recorder/agent/ring/producer.h"

#include <assert.h>

#include "common/macros.h"

static_assert(RING_MIN_BLOCKS << (RING_SEGMENTS - 1) == RING_MAX_BLOCKS,
	      "the segments must hold the largest area");

enum { SET_ASIDE_BLOCK = 0 };

void ring_pool_start(struct ring_pool *pool, struct ring_area *area, uint32_t block_count)
{
	pool->area = area;
	pool->block_count = block_count;
	pool->segments[0] = area->blocks;
	area->spare_blocks = RING_FIRST_SPARE_BLOCKS;
	area->taken[0] = 1 << SET_ASIDE_BLOCK;
}

bool ring_pool_provide(struct ring_pool *pool, uint32_t block_count)
{
	for (unsigned segment = 1; ring_segment_start(segment) < block_count; segment++) {
		if (ring_segment_start(segment) >= pool->block_count)
			return false;
		if (!LOAD(pool->segments[segment]))
			pool->map_segment(pool, segment - 1);
		if (!LOAD(pool->segments[segment]))
			return false;
	}
	return true;
}

/* Takes the lowest free block, if that is below `allowed`. */
static enum ring_room take_block(struct ring_pool *pool, uint64_t allowed, uint32_t *number)
{
	for (uint32_t start = 0; start < MIN(allowed, RING_MAX_BLOCKS); start += 64) {
		uint64_t *bits = &pool->area->taken[start / 64];
		for (uint64_t seen; ~(seen = LOAD(*bits));) {
			*number = start + __builtin_ctzll(~seen);
			if (*number >= allowed)
				return RING_IS_FULL;
			if (!ring_pool_provide(pool, *number + 1)) {
				STORE(pool->area->refused_block, *number);
				return RING_IS_CRAMPED;
			}
			if (REPLACE(*bits, seen, seen | 1ULL << *number % 64))
				return RING_HAS_ROOM;
		}
	}
	return RING_IS_FULL;
}

static void enter_block(struct ring_pool *pool, struct ring_producer *producer, uint32_t number)
{
	unsigned segment = 0;
	while (ring_segment_start(segment + 1) <= number)
		segment++;
	producer->block = pool->segments[segment] + (number - ring_segment_start(segment));
	producer->words = producer->block->words;
	producer->block_start = producer->head;
	producer->limit = producer->head + RING_BLOCK_WORDS;
	STORE(producer->block->link.bits, 0);
	raise_to(&pool->area->blocks_used, number + 1);
}

bool ring_open(struct ring_pool *pool, struct ring_producer *producer, uint32_t ring)
{
	uint32_t number = SET_ASIDE_BLOCK;
	if (ring != RING_OF_LAST_RESORT &&
	    take_block(pool, RING_MAX_BLOCKS, &number) != RING_HAS_ROOM)
		return false;
	*producer = (struct ring_producer){ .control = &pool->area->rings[ring] };
	enter_block(pool, producer, number);
	STORE(producer->control->first_block, number);
	raise_to(&pool->area->rings_used, ring + 1);
	return true;
}

/* If these were overwritten, the consumer would see nothing to read, and never make room. */
static void restate(struct ring_pool *pool, struct ring_producer *producer)
{
	ring_publish(producer);
	raise_to(&pool->area->rings_used, producer->control - pool->area->rings + 1);
}

enum ring_room ring_make_room(struct ring_pool *pool, struct ring_producer *producer, size_t words)
{
	uint64_t tail = LOAD(producer->control->tail);
	producer->limit = MAX(MIN(tail, producer->head), producer->block_start) + RING_BLOCK_WORDS;
	if (ring_has_room(producer, words))
		return RING_HAS_ROOM;

	const struct ring_area *area = pool->area;
	uint32_t rings = LOAD(area->rings_used);
	uint64_t allowed = (uint64_t)MAX(rings, RING_OF_LAST_RESORT + 1) + LOAD(area->spare_blocks);
	uint32_t number;
	enum ring_room room = take_block(pool, allowed, &number);
	if (room != RING_HAS_ROOM) {
		restate(pool, producer);
		return room;
	}
	struct ring_block *left = producer->block;
	enter_block(pool, producer, number);
	union ring_link link = { .position = producer->head, .block = number, .is_set = true };
	STORE(left->link.bits, link.bits);
	return RING_HAS_ROOM;
}
