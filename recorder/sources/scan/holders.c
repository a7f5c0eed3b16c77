#include "recorder/sources/scan/holders.h"

#include "common/map.h"

enum {
	DEEPEST = 24,
	MOST_FOLDED = 1 << 20,
	MOST_KEPT = 4096,
	MOST_SHARERS = 3, /* of one holder */
	BLOCKS_PER_SHARED = 4, /* a sharer has a pointer for so many blocks, or more */
};

struct folding {
	struct holders *holders;
	const struct scanned_blocks *blocks;
	const uint32_t *labels;
	const struct graph *graph;
	struct forest *forest;
	struct map steps; /* from a holder and a label to the holder of such a child */
};

static void folding_deinit(struct folding *folding)
{
	map_deinit(&folding->steps);
}

void holders_deinit(struct holders *holders)
{
	vector_deinit(&holders->list);
	vector_deinit(&holders->sites);
	vector_deinit(&holders->sharers);
}

static uint64_t pair(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}

static struct error *step(struct folding *folding, uint32_t parent, uint32_t label, uint32_t *child)
{
	const struct map_entry *known = map_find(&folding->steps, pair(parent, label));
	__auto_type list = &folding->holders->list;
	if (known) {
		*child = known->value;
		return NULL;
	}
	for (*child = parent; list->items[*child].depth && list->items[*child].label != label;)
		*child = list->items[*child].parent;
	uint32_t depth = list->items[parent].depth;
	bool is_full = folding->steps.count >= MOST_FOLDED;
	if (!list->items[*child].depth && depth && (is_full || depth == DEEPEST)) {
		*child = parent;
	} else if (!list->items[*child].depth) {
		*child = list->count;
		TRY(VECTOR_PUSH(list, (struct holder){ parent, label, .depth = depth + 1 }));
	}
	return is_full && depth ? NULL : map_set(&folding->steps, pair(parent, label), *child);
}

static struct error *fold(struct folding *folding, size_t first)
{
	enum { AHEAD = 16 };

	const struct forest *forest = folding->forest;
	size_t count = folding->graph->block_count;
	for (size_t at = first; at < count; at++) {
		uint32_t later = forest->order[MIN(at + AHEAD, count - 1)];
		__builtin_prefetch(&forest->parents[later]);
		__builtin_prefetch(&folding->labels[later]);
		uint32_t block = forest->order[at];
		uint32_t parent = forest->parents[block];
		parent = parent & PARENT_IS_ROOT ? parent & ~PARENT_IS_ROOT
						 : forest->parents[parent];
		TRY(step(folding, parent, folding->labels[block], &forest->parents[block]));
	}
	return NULL;
}

static bool is_folded(const struct folding *folding, uint32_t block, bool only_lost)
{
	return !only_lost || folding->forest->classes[block] <= CLASS_INDIRECT;
}

static void add_up(const struct folding *folding, bool only_lost)
{
	struct holder *list = folding->holders->list.items;
	for (uint32_t block = 0; block < folding->graph->block_count; block++) {
		if (!is_folded(folding, block, only_lost))
			continue;
		struct holder *holder = &list[folding->forest->parents[block]];
		struct tally tally = tally_of(folding->blocks->spans.items[block]);
		holder->size = !holder->own.blocks || holder->size == tally.bytes ? tally.bytes : 0;
		tally_add(&holder->own, tally);
	}
	for (size_t index = folding->holders->list.count; index--;) {
		tally_add(&list[index].whole, list[index].own);
		if (list[index].depth)
			tally_add(&list[list[index].parent].whole, list[index].whole);
	}
}

static int compare_descending(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)right, *(const uint64_t *)left);
}

/* The root of the lost blocks is always kept, however small it is. */
static struct error *choose_kept(struct holders *holders)
{
	word_list sizes CLEANUP(vector_deinit) = { 0 };
	VECTOR_FOR_EACH(holder, &holders->list) {
		if (holder->whole.blocks)
			TRY(VECTOR_PUSH(&sizes, holder->whole.bytes));
	}
	VECTOR_SORT(&sizes, compare_descending);
	uint64_t least = sizes.count > MOST_KEPT ? sizes.items[MOST_KEPT] + 1 : 0;
	for (uint32_t index = 0; index < holders->list.count; index++) {
		struct holder *holder = &holders->list.items[index];
		holder->is_kept = holder->whole.blocks && (holder->whole.bytes >= least || !index);
		holder->kept_as = holder->is_kept || !holder->depth
					  ? index
					  : holders->list.items[holder->parent].kept_as;
	}
	return NULL;
}

static int compare_sites(const void *left_site, const void *right_site)
{
	const struct holder_site *left = left_site;
	const struct holder_site *right = right_site;
	return COMPARE(left->holder, right->holder)
		       ?: COMPARE(right->tally.bytes, left->tally.bytes);
}

static struct error *find_sites(const struct folding *folding, bool only_lost)
{
	struct holders *holders = folding->holders;
	struct map known CLEANUP(map_deinit) = { 0 };
	for (uint32_t block = 0; block < folding->graph->block_count; block++) {
		uint32_t origin = folding->blocks->origins.items[block];
		if (!origin_is_recorded(origin) || !is_folded(folding, block, only_lost))
			continue;
		const struct holder *holder = &holders->list.items[folding->forest->parents[block]];
		struct holder_site site = { holder->kept_as, origin_stack(origin),
					    .is_below = !holder->is_kept };
		struct map_entry *entry;
		TRY(map_insert(&known, pair(site.holder, site.stack * 2 + site.is_below), &entry));
		if (!entry->value)
			TRY(VECTOR_PUSH(&holders->sites, site));
		entry->value = entry->value ?: holders->sites.count;
		tally_add(&holders->sites.items[entry->value - 1].tally,
			  tally_of(folding->blocks->spans.items[block]));
	}
	VECTOR_SORT(&holders->sites, compare_sites);
	return NULL;
}

static bool are_on_one_path(const struct holder *list, uint32_t one, uint32_t other)
{
	uint32_t lower = MAX(one, other);
	while (lower > MIN(one, other) && list[lower].depth)
		lower = list[lower].parent;
	return lower == MIN(one, other);
}

static struct error *count_pointer(const struct folding *folding, struct map *counts, uint32_t from,
				   uint32_t edge)
{
	const struct holder *list = folding->holders->list.items;
	uint32_t to = folding->forest->parents[edge_target(edge)];
	if (to == from || list[to].parent == from || !list[to].is_kept)
		return NULL;
	struct map_entry *count;
	TRY(map_insert(counts, pair(to, list[from].kept_as), &count));
	count->value++;
	return NULL;
}

static int compare_sharers(const void *left_sharer, const void *right_sharer)
{
	const struct holder_sharer *left = left_sharer;
	const struct holder_sharer *right = right_sharer;
	return COMPARE(left->holder, right->holder) ?: COMPARE(right->pointers, left->pointers) ?: COMPARE(left->other, right->other);
}

/* A scan cannot tell a weak pointer from a strong one, so the nearest holder may be no owner. */
static struct error *find_sharers(const struct folding *folding)
{
	const struct graph *graph = folding->graph;
	struct holders *holders = folding->holders;
	struct map counts CLEANUP(map_deinit) = { 0 };
	VECTOR_FOR_EACH(link, &graph->root_edges)
		TRY(count_pointer(folding, &counts, link->root, link->edge));
	for (uint32_t block = 0; block < graph->block_count; block++) {
		if (folding->forest->classes[block] <= CLASS_INDIRECT)
			continue;
		FOR_EACH_EDGE(edge, graph, block)
			TRY(count_pointer(folding, &counts, folding->forest->parents[block],
					  *edge));
	}
	const struct holder *list = holders->list.items;
	MAP_FOR_EACH(count, &counts) {
		struct holder_sharer sharer = { count->key >> 32, (uint32_t)count->key,
						count->value };
		if (sharer.pointers * BLOCKS_PER_SHARED >= list[sharer.holder].own.blocks &&
		    !are_on_one_path(list, sharer.holder, sharer.other))
			TRY(VECTOR_PUSH(&holders->sharers, sharer));
	}
	VECTOR_SORT(&holders->sharers, compare_sharers);
	size_t kept = 0;
	VECTOR_FOR_EACH(sharer, &holders->sharers) {
		if (kept < MOST_SHARERS ||
		    holders->sharers.items[kept - MOST_SHARERS].holder != sharer->holder)
			holders->sharers.items[kept++] = *sharer;
	}
	holders->sharers.count = kept;
	/* A variable may hold nothing but what it shares. A stack or a mapping is then just stale.
	 */
	VECTOR_FOR_EACH(sharer, &holders->sharers) {
		if (!list[sharer->other].depth && graph->roots.items[sharer->other].symbol)
			holders->list.items[sharer->other].is_kept = true;
	}
	return NULL;
}

struct error *holders_fold(struct holders *holders, const struct scanned_blocks *blocks,
			   const uint32_t *labels, const struct graph *graph, struct forest *forest,
			   size_t first)
{
	struct folding folding CLEANUP(folding_deinit) = { holders, blocks, labels, graph,
							   .forest = forest };
	for (uint32_t root = 0; root < graph->roots.count; root++)
		TRY(VECTOR_PUSH(&holders->list, (struct holder){ .parent = root }));
	TRY(fold(&folding, first));
	add_up(&folding, first);
	TRY(choose_kept(holders));
	TRY(find_sites(&folding, first));
	return first ? NULL : find_sharers(&folding);
}
