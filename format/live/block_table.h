/*
 * The live blocks of one heap, by address. A zeroed table is empty.
 *
 * The table never shrinks: it takes 44 to 53 bytes a block at its fullest. Whatever else the owner
 * knows about a block is found through its tag, typically the id of an interned row.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

struct block {
	uint64_t address;
	uint64_t size;
	uint64_t time;
	uint32_t tag; /* the owner's to choose, but never BLOCK_TAG_FREE */
};

#define BLOCK_TAG_FREE UINT32_MAX

struct block_node {
	uint64_t address;
	uint64_t size;
	uint64_t time;
	uint32_t tag;
	uint32_t next; /* the next node of its bucket */
};

struct block_table {
	size_t count;
	struct block_node *nodes; /* node 0 is unused, so that 0 can end a chain */
	char *node_memory; /* the allocation that has them */
	uint32_t nodes_used;
	uint32_t node_capacity;
	uint32_t *free_nodes; /* a stack, since a linked list would miss the cache at each step */
	uint32_t free_count;
	uint32_t *buckets;
	uint32_t bucket_count;
	uint32_t multiplier; /* of an address's high bits */
	uint64_t reciprocal; /* of the bucket count, as a fraction of 2^64 */
};

/* Leaves the table empty and usable. */
void block_table_deinit(struct block_table *table);

/* Visits the blocks in no order: `for (size_t at = 0; block_table_next(table, &at, &block);)` */
bool block_table_next(const struct block_table *table, size_t *position, struct block *block);

/* Only block_table_add calls this, when no node is free. */
MUST_CHECK struct error *block_table_grow(struct block_table *table);

/*
 * Allocators hand out neighbouring addresses one after another, and a hash that scatters them makes
 * each event a cache miss. So neighbours get neighbouring buckets: the address, in units of glibc's
 * smallest chunk, modulo a prime that no stride of blocks shares a factor with. The prime and the
 * multiplier are drawn at random, so that no trace can be made whose addresses all collide.
 */
static inline uint32_t *block_table_bucket(const struct block_table *table, uint64_t address)
{
	uint64_t granule = address / 32;
	uint32_t key = granule + (granule >> 32) * table->multiplier;
	/* This takes the remainder without a division, by the method of Lemire, Kaser and Kurz. */
	uint64_t fraction = table->reciprocal * key;
	return &table->buckets[(size_t)(((__uint128_t)fraction * table->bucket_count) >> 64)];
}

/* Returns the link that points at the address's node, or at the 0 that ends its chain. */
static inline uint32_t *block_table_link(const struct block_table *table, uint64_t address)
{
	uint32_t *link = block_table_bucket(table, address);
	while (*link && table->nodes[*link].address != address)
		link = &table->nodes[*link].next;
	return link;
}

/* NULL if no block is at that address. */
static inline struct block_node *block_table_find(const struct block_table *table, uint64_t address)
{
	uint32_t index = table->count ? *block_table_link(table, address) : 0;
	return index ? &table->nodes[index] : NULL;
}

static inline struct block block_in_node(const struct block_node *node)
{
	return (struct block){ node->address, node->size, node->time, node->tag };
}

/* If a block was at that address, it is copied to *replaced, and *found is set. */
static ALWAYS_INLINE MUST_CHECK struct error *block_table_add(struct block_table *table,
							      const struct block *block,
							      struct block *replaced, bool *found)
{
	if (UNLIKELY(table->nodes_used == table->node_capacity && !table->free_count))
		TRY(block_table_grow(table));
	uint32_t *link = block_table_link(table, block->address);
	uint32_t next = 0;
	*found = *link;
	if (UNLIKELY(*found)) {
		*replaced = block_in_node(&table->nodes[*link]);
		next = table->nodes[*link].next;
	} else if (table->free_count) {
		*link = table->free_nodes[--table->free_count];
		__builtin_prefetch(&table->nodes[table->free_nodes[MAX(table->free_count, 8) - 8]],
				   1);
	} else {
		*link = table->nodes_used++;
	}
	table->nodes[*link] =
		(struct block_node){ block->address, block->size, block->time, block->tag, next };
	table->count += !*found;
	return NULL;
}

/* Returns whether a block was at that address. */
static inline bool block_table_remove(struct block_table *table, uint64_t address,
				      struct block *removed)
{
	uint32_t *link = table->count ? block_table_link(table, address) : NULL;
	if (!link || !*link)
		return false;
	uint32_t index = *link;
	struct block_node *node = &table->nodes[index];
	*removed = block_in_node(node);
	*link = node->next;
	node->tag = BLOCK_TAG_FREE;
	table->free_nodes[table->free_count++] = index;
	table->count--;
	return true;
}

/*
 * Starts loading what adding or removing will touch. Finding a block takes two loads, so pass each
 * address twice: first as `later`, and some events on as `soon`. (Unless this is inlined first, gcc
 * takes it for a function without effect, and drops the call.)
 */
static ALWAYS_INLINE void block_table_prefetch(const struct block_table *table, uint64_t soon,
					       uint64_t later)
{
	if (!table->buckets)
		return;
	__builtin_prefetch(&table->nodes[*block_table_bucket(table, soon)]);
	__builtin_prefetch(block_table_bucket(table, later));
}
