/*
 * Finds the block that an address lies in.
 *
 * Blocks that are near each other form a *cluster*, which is cut into about as many equal parts as
 * it has blocks. A table gives each part's first block.
 */
#pragma once

#include "recorder/sources/scan/snapshot/spans.h"

#define NO_BLOCK UINT32_MAX

struct cluster {
	size_t first_part; /* in the table */
	unsigned shift; /* from an offset to its part */
};

struct block_index {
	const span_list *blocks;
	struct span whole;
	span_list cluster_spans;
	VECTOR(struct cluster) clusters;
	VECTOR(uint32_t) table;
	size_t latest; /* the cluster that was last looked in */
};

/* The blocks must be sorted and not overlap, and outlive the index. */
MUST_CHECK struct error *block_index_init(struct block_index *index, const span_list *blocks);
void block_index_deinit(struct block_index *index);

/*
 * The last block that starts at or before the address, if that is in it or just past its end, or
 * else NO_BLOCK.
 */
static inline uint32_t block_index_find(struct block_index *index, uint64_t address)
{
	if (!span_holds(index->whole, address))
		return NO_BLOCK;
	if (!span_holds(index->cluster_spans.items[index->latest], address)) {
		size_t next = spans_search(&index->cluster_spans, address);
		if (address < index->cluster_spans.items[next].start)
			return NO_BLOCK;
		index->latest = next;
	}
	const struct cluster *cluster = &index->clusters.items[index->latest];
	uint64_t offset = address - index->cluster_spans.items[index->latest].start;
	const uint32_t *part =
		&index->table.items[cluster->first_part + (offset >> cluster->shift)];
	const struct span *blocks = index->blocks->items;
	uint32_t low = part[0];
	for (uint32_t high = part[1]; low < high;) {
		uint32_t middle = high - (high - low) / 2;
		if (blocks[middle].start <= address)
			low = middle;
		else
			high = middle - 1;
	}
	return address <= blocks[low].end ? low : NO_BLOCK;
}
