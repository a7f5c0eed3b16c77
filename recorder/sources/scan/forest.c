#include "recorder/sources/scan/forest.h"

/* While the lost blocks are sorted out, the indirect ones that have no parent yet have this. */
enum { CLASS_ORPHAN = CLASS_COUNT };

/* A breadth-first search, whose queue is the forest's order. */
struct search {
	const struct graph *graph;
	struct forest *forest;
	size_t count;
	uint8_t from; /* the class of the blocks that it may take */
	uint8_t to; /* and what they become */
	bool follows_interior;
};

static inline void take(struct search *search, uint32_t edge, uint32_t parent)
{
	struct forest *forest = search->forest;
	uint32_t block = edge_target(edge);
	if (forest->classes[block] != search->from ||
	    (edge_is_interior(edge) && !search->follows_interior))
		return;
	forest->classes[block] = search->to;
	forest->parents[block] = parent;
	forest->order[search->count++] = block;
}

static void spread(struct search *search, size_t first)
{
	enum { SOON = 8, LATER = 2 * SOON };

	const struct graph *graph = search->graph;
	const uint32_t *order = search->forest->order;
	for (size_t at = first; at < search->count; at++) {
		if (at + LATER < search->count) {
			__builtin_prefetch(&graph->first_edges[order[at + LATER]]);
			__builtin_prefetch(
				&graph->edges.items[graph->first_edges[order[at + SOON]]]);
		}
		FOR_EACH_EDGE(edge, graph, order[at])
			take(search, *edge, order[at]);
	}
}

static void find_reachable(struct search *search)
{
	const struct graph *graph = search->graph;
	size_t first = 0;
	uint32_t kind = ROOT_LOST;
	VECTOR_FOR_EACH(link, &graph->root_edges) {
		if (graph->roots.items[link->root].kind != kind) {
			spread(search, first);
			first = search->count;
			kind = graph->roots.items[link->root].kind;
		}
		take(search, link->edge, link->root | PARENT_IS_ROOT);
	}
	spread(search, first);
}

/* A block that a reachable one points into belongs to that, rather than to a stray word in a root.
 */
static void find_possible(struct search *search)
{
	search->to = CLASS_POSSIBLE;
	search->follows_interior = true;
	spread(search, 0);
	size_t first = search->count;
	VECTOR_FOR_EACH(link, &search->graph->root_edges)
		take(search, link->edge, link->root | PARENT_IS_ROOT);
	spread(search, first);
}

/*
 * As in valgrind, each block that is left in turn leads all that it points to, earlier leaders
 * included. The rest of the order serves as a stack.
 */
static void choose_leaders(const struct search *search)
{
	const struct graph *graph = search->graph;
	uint8_t *classes = search->forest->classes;
	uint32_t *stack = search->forest->order + search->count;
	for (uint32_t leader = 0; leader < graph->block_count; leader++) {
		if (classes[leader] != CLASS_UNSCANNED)
			continue;
		classes[leader] = CLASS_LOST;
		stack[0] = leader;
		for (size_t depth = 1; depth;) {
			uint32_t block = stack[--depth];
			FOR_EACH_EDGE(edge, graph, block) {
				uint32_t target = edge_target(*edge);
				if (classes[target] == CLASS_UNSCANNED)
					stack[depth++] = target;
				if (classes[target] <= CLASS_LOST && target != leader)
					classes[target] = CLASS_ORPHAN;
			}
		}
	}
}

static void find_lost(struct search *search)
{
	choose_leaders(search);
	size_t first = search->count;
	search->from = search->to = CLASS_LOST;
	for (uint32_t block = 0; block < search->graph->block_count; block++)
		take(search, block * 2, PARENT_IS_ROOT);
	search->from = CLASS_ORPHAN;
	search->to = CLASS_INDIRECT;
	spread(search, first);
}

struct error *forest_init(struct forest *forest, const struct graph *graph)
{
	*forest = (struct forest){ 0 };
	TRY_ALLOCATE(forest->classes, graph->block_count);
	TRY_ALLOCATE(forest->parents, graph->block_count);
	TRY_ALLOCATE(forest->order, graph->block_count);
	struct search search = { graph, forest, .from = CLASS_UNSCANNED, .to = CLASS_REACHABLE };
	find_reachable(&search);
	find_possible(&search);
	forest->held_count = search.count;
	find_lost(&search);
	return NULL;
}

void forest_deinit(struct forest *forest)
{
	free(forest->classes);
	free(forest->parents);
	free(forest->order);
	*forest = (struct forest){ 0 };
}
