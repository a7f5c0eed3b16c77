/* Both ends of some rings in one process, for the unit tests and the fuzzer. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "recorder/agent/ring/consumer.h"
#include "recorder/agent/ring/producer.h"

enum { TEST_RINGS = 8 };

struct test_rings {
	struct ring_pool pool; /* must come first */
	struct ring_area *area;
	uint32_t mappable_blocks; /* a segment that ends beyond these is refused */
	struct ring_producer producers[TEST_RINGS];
	struct ring_consumer consumers[TEST_RINGS];
};

static inline void test_rings_map_segment(struct ring_pool *pool, unsigned last)
{
	unsigned segment = last + 1;
	const struct test_rings *rings = (struct test_rings *)pool;
	if (ring_segment_start(segment + 1) <= rings->mappable_blocks)
		STORE(pool->segments[segment], rings->area->blocks + ring_segment_start(segment));
}

/* The area has its exact size, so that the sanitizers see an access beyond it. */
static inline void test_rings_init(struct test_rings *rings, uint32_t block_count)
{
	struct ring_area *area =
		aligned_alloc(alignof(struct ring_area), ring_area_size(block_count));
	if (!area)
		abort();
	memset(area, 0, ring_area_size(block_count));
	*rings = (struct test_rings){ .pool.map_segment = test_rings_map_segment,
				      .area = area,
				      .mappable_blocks = block_count };
	ring_pool_start(&rings->pool, area, block_count);
	for (uint32_t ring = 0; ring < TEST_RINGS; ring++)
		ring_consumer_init(&rings->consumers[ring], area, block_count, ring);
}

static inline void test_rings_deinit(struct test_rings *rings)
{
	free(rings->area);
}

/* Each word tells its ring, its position, and how many words of its record it and the rest are. */
static inline uint64_t test_word(uint32_t ring, uint64_t position, size_t rest)
{
	return position << 24 | ring << 16 | rest;
}

/* Puts a record without publishing it. */
static inline enum ring_room test_rings_put(struct test_rings *rings, uint32_t ring, size_t words)
{
	struct ring_producer *producer = &rings->producers[ring];
	enum ring_room room = ring_has_room(producer, words)
				      ? RING_HAS_ROOM
				      : ring_make_room(&rings->pool, producer, words);
	for (; room == RING_HAS_ROOM && words; words--)
		ring_put(producer, test_word(ring, producer->head, words));
	return room;
}

/* Reads the next record. False if it is not in one piece, or not what was put at this position. */
static inline bool test_rings_take(struct test_rings *rings, uint32_t ring)
{
	struct ring_consumer *consumer = &rings->consumers[ring];
	size_t words = ring_peek(consumer, 0) & UINT16_MAX;
	if (!words || words > ring_readable(consumer))
		return false;
	for (size_t index = 0; index < words; index++) {
		if (ring_peek(consumer, index) !=
		    test_word(ring, consumer->tail + index, words - index))
			return false;
	}
	consumer->tail += words;
	return true;
}
