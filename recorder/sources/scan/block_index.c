#include "recorder/sources/scan/block_index.h"

#include "common/units.h"

#define WIDEST_GAP (16 * MIB)

/* The table has an entry for so many blocks, or for up to twice as many. */
enum { BLOCKS_IN_PART = 2 };

/* An entry is the last block that starts at or before its part does. One more ends the cluster. */
static struct error *add_cluster(struct block_index *index, size_t first, size_t end)
{
	const struct span *blocks = index->blocks->items;
	struct span span = { blocks[first].start, blocks[end - 1].end + 1 };
	struct cluster cluster = { index->table.count, 0 };
	while ((span.end - span.start) >> cluster.shift > (end - first) / BLOCKS_IN_PART)
		cluster.shift++;
	size_t parts = ((span.end - span.start) >> cluster.shift) + 2;
	TRY(VECTOR_RESERVE(&index->table, index->table.count + parts));
	size_t block = first;
	for (uint64_t part = 0; part < parts; part++) {
		while (block + 1 < end &&
		       blocks[block + 1].start - span.start <= part << cluster.shift)
			block++;
		index->table.items[index->table.count++] = block;
	}
	TRY(VECTOR_PUSH(&index->cluster_spans, span));
	index->whole = (struct span){ blocks[0].start, span.end };
	return VECTOR_PUSH(&index->clusters, cluster);
}

struct error *block_index_init(struct block_index *index, const span_list *blocks)
{
	*index = (struct block_index){ .blocks = blocks };
	for (size_t first = 0, end = 1; first < blocks->count; end++) {
		if (end < blocks->count &&
		    blocks->items[end].start - blocks->items[end - 1].start < WIDEST_GAP)
			continue;
		/* A block that follows at once stays in the cluster, so that none overlap. */
		if (end < blocks->count && blocks->items[end].start == blocks->items[end - 1].end)
			continue;
		TRY(add_cluster(index, first, end));
		first = end;
	}
	return NULL;
}

void block_index_deinit(struct block_index *index)
{
	vector_deinit(&index->cluster_spans);
	vector_deinit(&index->clusters);
	vector_deinit(&index->table);
}
