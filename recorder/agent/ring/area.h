/*
 * The rings of one process, as they lie in the memory that it shares with the recorder.
 *
 * A ring has one producer and one consumer. Its words lie in a block, and wrap around in it for as
 * long as the consumer keeps up. When the block is full, the producer takes a spare one and links
 * the old one to it, and the consumer frees the old one once it has read it. The lowest free block
 * is always taken, so the memory that is touched follows the backlog, and not the traffic.
 *
 * Positions count a ring's words from its beginning, and never wrap. In every block, the word at
 * position P is words[P % RING_BLOCK_WORDS]. Neither end trusts what it reads here.
 */
#pragma once

#include <stdalign.h>
#include <stddef.h>

#include "recorder/agent/wakeup.h"

enum {
	MAX_RINGS = 1024,
	RING_BLOCK_WORDS = 2048,
	/* An area has a power of two of blocks, between these two. */
	RING_MIN_BLOCKS = 4,
	RING_MAX_BLOCKS = 1 << 16,
	/* So many spare blocks may be taken until the consumer says otherwise. */
	RING_FIRST_SPARE_BLOCKS = 16,
};

/* A block is set aside for this ring, so opening it cannot fail. */
enum { RING_OF_LAST_RESORT = 1 };

struct ring_control {
	alignas(64) uint64_t head;
	/* The stamp of a release whose outcome is not known yet, or 0. Later events must wait. */
	uint64_t pending_release;
	uint64_t tail; /* the consumer writes this */
	uint32_t first_block; /* valid once the head has moved */
};

/* All bits are 0 while the ring is still in the block. */
union ring_link {
	uint64_t bits;
	struct {
		uint32_t position; /* the low bits of the first one that is in the next block */
		uint16_t block;
		uint16_t is_set;
	};
};

struct ring_block {
	alignas(64) union ring_link link;
	alignas(64) uint64_t words[RING_BLOCK_WORDS];
};

struct ring_area {
	uint32_t spare_blocks; /* how many the consumer allows, beyond one for each ring */
	uint32_t rings_used; /* this and `blocks_used` are one above the highest ever taken */
	uint32_t blocks_used;
	uint32_t refused_block; /* the last that could not be mapped, or 0 */
	struct wakeup has_room; /* producers sleep on this */
	struct ring_control rings[MAX_RINGS];
	/* Producers set a block's bit, and the consumer clears it. */
	uint64_t taken[RING_MAX_BLOCKS / 64];
	struct ring_block blocks[];
};

/* Also the place of the block with that number. */
static inline size_t ring_area_size(size_t block_count)
{
	return sizeof(struct ring_area) + block_count * sizeof(struct ring_block);
}
