/* Tells which words are pointers to blocks, with valgrind's heuristics for interior ones. */
#pragma once

#include "recorder/sources/scan/block_index.h"
#include "recorder/sources/scan/blocks.h"
#include "recorder/sources/scan/graph.h"
#include "recorder/sources/scan/labels.h"

#define NO_EDGE UINT32_MAX

struct pointers {
	const struct scanned_blocks *blocks;
	struct types *types;
	const uint32_t *labels;
	uint64_t address_bits;
	struct block_index index;
	struct snapshot_reader reader;
};

/* `labels` has one for each block. */
MUST_CHECK struct error *pointers_init(struct pointers *pointers,
				       const struct scanned_blocks *blocks, struct types *types,
				       const uint32_t *labels);
void pointers_deinit(struct pointers *pointers);

/* The rare part of pointers_edge. */
uint32_t pointers_judge_interior(struct pointers *pointers, uint32_t block, uint64_t word);

/* The edge that a word makes, or NO_EDGE. */
static inline uint32_t pointers_edge(struct pointers *pointers, uint64_t word)
{
	word &= pointers->address_bits;
	uint32_t block = block_index_find(&pointers->index, word);
	if (block == NO_BLOCK)
		return NO_EDGE;
	return word == pointers->blocks->spans.items[block].start
		       ? block * 2
		       : pointers_judge_interior(pointers, block, word);
}

/* The rare part of pointers_second_edge. */
uint32_t pointers_judge_end(struct pointers *pointers, uint32_t block);

/*
 * Where blocks have no headers, the start of one is also the end of the one before, which is what
 * new[] returns for an empty array. This gives the edge to that, or NO_EDGE.
 */
static inline uint32_t pointers_second_edge(struct pointers *pointers, uint32_t edge)
{
	if (!pointers->blocks->foreign_count || edge_is_interior(edge) || !edge_target(edge))
		return NO_EDGE;
	return pointers_judge_end(pointers, edge_target(edge) - 1);
}

/* Gives the graph the edges among the blocks. */
MUST_CHECK struct error *pointers_link_blocks(struct pointers *pointers, struct graph *graph);
