#include "format/live/block_table.h"

#include <string.h>

#include "common/hash.h"

enum { BUCKETS_PER_NODE = 2, FIRST_BUCKETS = 16 };

void block_table_deinit(struct block_table *table)
{
	free(table->node_memory);
	free(table->free_nodes);
	free(table->buckets);
	*table = (struct block_table){ 0 };
}

static uint32_t prime_from(uint32_t least)
{
	for (uint32_t number = least | 1;; number += 2) {
		uint32_t divisor = 3;
		while (divisor * divisor <= number && number % divisor)
			divisor += 2;
		if (divisor * divisor > number)
			return number;
	}
}

/*
 * A node that lay in two cache lines would be only half prefetched. aligned_alloc would not do,
 * since only realloc grows a large table without holding it twice.
 */
static struct error *grow_nodes(struct block_table *table, uint32_t count)
{
	size_t size = sizeof(struct block_node);
	size_t old_padding = -(uintptr_t)table->node_memory % size;
	char *memory = reallocarray(table->node_memory, count + 1, size);
	TRY_MEMORY(memory);
	size_t padding = -(uintptr_t)memory % size;
	if (padding != old_padding)
		memmove(memory + padding, memory + old_padding, table->nodes_used * size);
	table->node_memory = memory;
	table->nodes = (struct block_node *)(memory + padding);
	return NULL;
}

struct error *block_table_grow(struct block_table *table)
{
	if (table->bucket_count > UINT32_MAX / 3)
		return error_create("there are too many live blocks");
	/*
	 * The count is the next power of two plus a random part of up to a sixteenth. Starting from
	 * the power of two keeps the random parts from adding up over the doublings.
	 */
	uint32_t least = table->bucket_count ? 4U << (30 - __builtin_clz(table->bucket_count))
					     : FIRST_BUCKETS;
	uint32_t bucket_count = prime_from(least + hash_seed % (least / 16));
	TRY(grow_nodes(table, bucket_count / BUCKETS_PER_NODE));
	struct block_node *nodes = table->nodes;
	uint32_t *free_nodes;
	TRY_ALLOCATE(free_nodes, bucket_count / BUCKETS_PER_NODE);
	free(table->free_nodes);
	table->free_nodes = free_nodes;
	uint32_t *buckets;
	TRY_ALLOCATE(buckets, bucket_count);
	free(table->buckets);
	table->buckets = buckets;
	table->bucket_count = bucket_count;
	table->multiplier = hash_seed >> 32 | 1;
	table->node_capacity = bucket_count / BUCKETS_PER_NODE;
	table->reciprocal = UINT64_MAX / MAX(bucket_count, 1) + 1;

	table->nodes_used = MAX(table->nodes_used, 1);
	for (uint32_t index = 1; index < table->nodes_used; index++) {
		uint32_t *bucket = block_table_bucket(table, nodes[index].address);
		nodes[index].next = *bucket;
		*bucket = index;
	}
	return NULL;
}

bool block_table_next(const struct block_table *table, size_t *position, struct block *block)
{
	while (++*position < table->nodes_used) {
		if (table->nodes[*position].tag != BLOCK_TAG_FREE) {
			*block = block_in_node(&table->nodes[*position]);
			return true;
		}
	}
	return false;
}
