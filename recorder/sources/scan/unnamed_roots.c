#include "recorder/sources/scan/unnamed_roots.h"

#include "common/map.h"

enum {
	WIDEST_HEADER = 32, /* between the pointers of one container */
	WIDEST_TABLE_GAP = 1024,
	FEWEST_TABLE_SLOTS = 32,
};

struct joining {
	const struct graph *graph;
	const struct forest *forest;
	const uint32_t *labels;
	uint32_t *firsts; /* by root: an earlier one of its group, or itself */
};

static uint32_t first_of(const struct joining *joining, uint32_t root)
{
	while (joining->firsts[root] != root)
		root = joining->firsts[root] = joining->firsts[joining->firsts[root]];
	return root;
}

static void join(const struct joining *joining, uint32_t one, uint32_t other)
{
	one = first_of(joining, one);
	other = first_of(joining, other);
	joining->firsts[MAX(one, other)] = MIN(one, other);
}

static bool are_near(const struct joining *joining, uint32_t one, uint32_t other, uint64_t distance)
{
	const struct root *low = &joining->graph->roots.items[MIN(one, other)];
	const struct root *high = &joining->graph->roots.items[MAX(one, other)];
	return low->kind == ROOT_GLOBAL && high->kind == ROOT_GLOBAL && !low->symbol &&
	       !high->symbol && high->address - low->address <= distance;
}

/* Neighbouring words are one container if like blocks lead from the one's to the other's. */
static struct error *join_headers(const struct joining *joining)
{
	const struct forest *forest = joining->forest;
	uint32_t *roots AUTO_FREE = NULL;
	TRY_ALLOCATE(roots, joining->graph->block_count);
	for (size_t at = 0; at < forest->held_count; at++) {
		uint32_t parent = forest->parents[forest->order[at]];
		roots[forest->order[at]] =
			parent & PARENT_IS_ROOT ? parent & ~PARENT_IS_ROOT : roots[parent];
	}
	for (uint32_t block = 0; block < joining->graph->block_count; block++) {
		FOR_EACH_EDGE(edge, joining->graph, block) {
			uint32_t target = edge_target(*edge);
			if (roots[target] != roots[block] &&
			    joining->labels[target] == joining->labels[block] &&
			    are_near(joining, roots[target], roots[block], WIDEST_HEADER))
				join(joining, roots[target], roots[block]);
		}
	}
	return NULL;
}

/* The words that point to like blocks, each not far from the one before. */
struct row {
	uint32_t roots[FEWEST_TABLE_SLOTS]; /* the latest ones */
	size_t count;
};

/* A long row is a table. */
static struct error *join_tables(const struct joining *joining)
{
	struct map row_of_label CLEANUP(map_deinit) = { 0 };
	VECTOR(struct row) rows CLEANUP(vector_deinit) = { 0 };
	VECTOR_FOR_EACH(link, &joining->graph->root_edges) {
		if (!are_near(joining, link->root, link->root, 0))
			continue;
		struct map_entry *entry;
		TRY(map_insert(&row_of_label, joining->labels[edge_target(link->edge)], &entry));
		entry->value = entry->value ?: rows.count + 1;
		TRY(VECTOR_EXTEND(&rows, entry->value));
		struct row *row = &rows.items[entry->value - 1];
		if (row->count &&
		    !are_near(joining, row->roots[(row->count - 1) % FEWEST_TABLE_SLOTS],
			      link->root, WIDEST_TABLE_GAP))
			row->count = 0;
		row->roots[row->count++ % FEWEST_TABLE_SLOTS] = link->root;
		for (size_t slot = 0; row->count >= FEWEST_TABLE_SLOTS && slot < FEWEST_TABLE_SLOTS;
		     slot++)
			join(joining, row->roots[slot], link->root);
	}
	return NULL;
}

struct error *unnamed_roots_join(struct graph *graph, struct forest *forest, const uint32_t *labels)
{
	uint32_t *firsts AUTO_FREE = NULL;
	TRY_ALLOCATE(firsts, graph->roots.count);
	for (uint32_t root = 0; root < graph->roots.count; root++)
		firsts[root] = root;
	struct joining joining = { graph, forest, labels, firsts };
	TRY(join_headers(&joining));
	TRY(join_tables(&joining));
	VECTOR_FOR_EACH(link, &graph->root_edges)
		link->root = first_of(&joining, link->root);
	for (size_t block = 0; block < graph->block_count; block++) {
		uint32_t *parent = &forest->parents[block];
		if (*parent & PARENT_IS_ROOT)
			*parent = first_of(&joining, *parent & ~PARENT_IS_ROOT) | PARENT_IS_ROOT;
	}
	return NULL;
}
