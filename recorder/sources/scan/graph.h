/* The pointers among a scan's blocks, and from its roots to them. */
#pragma once

#include "format/scan_records.h"
#include "recorder/sources/scan/snapshot/spans.h"

/* An *edge* is twice the number of the block that it leads to, plus 1 if it is to its interior. */
enum { MOST_BLOCKS = INT32_MAX };

static inline uint32_t edge_target(uint32_t edge)
{
	return edge >> 1;
}

static inline bool edge_is_interior(uint32_t edge)
{
	return edge & 1;
}

#define NO_OWNER UINT32_MAX

struct root {
	uint64_t address; /* of a global; for a stack, the number of its frame plus one, or 0 */
	uint32_t kind; /* enum root_kind */
	uint32_t owner; /* the number of its module or thread, or NO_OWNER */
	const char *symbol; /* of a global, or NULL */
};

struct root_edge {
	uint32_t root;
	uint32_t edge;
};

struct graph {
	size_t block_count;
	uint32_t *first_edges; /* of each block, and the end of the last one's */
	VECTOR(uint32_t) edges;
	VECTOR(struct root) roots; /* the first is ROOT_LOST. Globals come by address */
	VECTOR(struct root_edge) root_edges; /* in the order of their roots' kinds */
};

static inline void graph_deinit(struct graph *graph)
{
	free(TAKE(graph->first_edges));
	vector_deinit(&graph->edges);
	vector_deinit(&graph->roots);
	vector_deinit(&graph->root_edges);
}

/* Declares `edge`, a pointer to each of the block's edges in turn. */
#define FOR_EACH_EDGE(edge, graph, block)                                                          \
	for (const uint32_t *(edge) = (graph)->edges.items + (graph)->first_edges[block];          \
	     (edge) < (graph)->edges.items + (graph)->first_edges[(block) + 1]; (edge)++)
