/*
 * The recorder's end of a ring. The producer's process can write anything into the area at any
 * time, so the consumer keeps its own copy of all that it relies on, and reads each word once.
 */
#pragma once

#include "recorder/agent/ring/area.h"

/*
 * The words from `tail` to `end` can be read, and the reader moves the tail over them. If `end` is
 * short of `head`, the ring goes on in another block.
 */
struct ring_consumer {
	const uint64_t *words;
	uint64_t tail;
	uint64_t end;
	uint64_t head; /* as of the last ring_look */
	struct ring_control *control;
	struct ring_area *area;
	uint32_t block_count;
	uint32_t block;
	uint64_t block_start; /* the position at which the ring came to that block */
};

void ring_consumer_init(struct ring_consumer *consumer, struct ring_area *area,
			uint32_t block_count, uint32_t ring);

/*
 * These two return false if the ring is damaged. Otherwise they leave `tail` short of `end` unless
 * it has reached `head`. The first finds out how far the ring is written, and the second goes on
 * once the tail has reached `end`.
 */
bool ring_look(struct ring_consumer *consumer);
bool ring_go_on(struct ring_consumer *consumer);

/* How many of the spare blocks that are allowed the producers can have, as far as is known. */
uint32_t ring_usable_spare_blocks(const struct ring_area *area, uint32_t allowed);

/* Any position is safe to read, also one that is not written. */
static inline const uint64_t *ring_place(const struct ring_consumer *consumer, uint64_t offset)
{
	return &consumer->words[(consumer->tail + offset) % RING_BLOCK_WORDS];
}

/* The word that lies `offset` words beyond the tail. */
static inline uint64_t ring_peek(const struct ring_consumer *consumer, uint64_t offset)
{
	return __atomic_load_n(ring_place(consumer, offset), __ATOMIC_RELAXED);
}

static inline uint64_t ring_readable(const struct ring_consumer *consumer)
{
	return consumer->end - consumer->tail;
}

static inline uint64_t ring_backlog(const struct ring_consumer *consumer)
{
	return consumer->head - consumer->tail;
}

/* Lets the producer write over what was read. If it sleeps, ring_wake_producers must follow. */
static inline void ring_give_back(const struct ring_consumer *consumer)
{
	STORE(consumer->control->tail, consumer->tail);
}

static inline void ring_wake_producers(struct ring_area *area)
{
	wakeup_wake(&area->has_room, INT32_MAX);
}
