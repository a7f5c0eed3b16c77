#include "analyzer/models/holder_tree.h"

#include <string.h>

#include "analyzer/models/ballots.h"
#include "analyzer/models/holder_names.h"
#include "analyzer/models/scan_coverage.h"
#include "analyzer/symbols/allocators.h"

/* This bit of a title's size says that the rest is only a power of two. */
#define ROUNDED_SIZE (UINT64_C(1) << 63)

/* Blocks of one size stay apart if they have one in so many of the bytes of the unnamed leaves. */
enum { LEAST_PART_APART = 10 };

/* A holder as a scan has it. Node 0 takes the records that belong to none. */
struct node {
	const struct scan *scan;
	const struct scan_row *row;
	const struct scan_row *end; /* of the rows that concern it */
	uint32_t before_first; /* add a holder's number in the scan to get its node */
	uint32_t parent;
	uint32_t type;
	uint32_t folded;
	uint32_t branch;
	uint64_t size;
	struct block_sum own;
	struct block_sum recorded; /* of its own */
	struct block_sum recorded_below; /* in holders that were left out */
	struct block_sum of_children;
};

struct folding {
	struct holder_tree *tree;
	const struct playback *playback;
	const struct own_frames *own;
	const struct map *only_lost;
	VECTOR(struct node) nodes;
	struct map types;
	struct ballots origin_of_node;
	struct ballots origin_of_type;
	id_list merged_into; /* by holder: itself, or the sibling that has taken it in */
};

static void folding_deinit(struct folding *folding)
{
	vector_deinit(&folding->nodes);
	map_deinit(&folding->types);
	ballots_deinit(&folding->origin_of_node);
	ballots_deinit(&folding->origin_of_type);
	vector_deinit(&folding->merged_into);
}

struct error *holder_tree_request(struct symbols *symbols, const struct scan *scan)
{
	VECTOR_FOR_EACH(row, &scan->rows) {
		if (row->record == SCAN_ROOT || row->record == SCAN_SITE)
			TRY(symbols_request(symbols, row->stack));
	}
	return NULL;
}

static struct error *read_site(struct folding *folding, uint32_t id, const struct scan_row *row)
{
	struct node *node = &folding->nodes.items[id];
	if (row->variant == 1)
		block_sum_add(&node->recorded_below, row->sum);
	if (row->variant)
		return NULL;
	block_sum_add(&node->recorded, row->sum);
	const struct symbols *symbols = folding->own->symbols;
	uint32_t call = own_frames_first(
		folding->own,
		allocator_caller(symbols, symbols_call_of(symbols, row->stack), SPACE_HEAP));
	if (call <= CALL_CUT)
		return NULL;
	struct vote vote = { id, function_of_call(symbols, call)->name_id, call,
			     (double)row->sum.bytes + (double)row->sum.blocks };
	TRY(ballots_add(&folding->origin_of_node, vote));
	vote.subject = node->type;
	return node->type ? ballots_add(&folding->origin_of_type, vote) : NULL;
}

/* A holder whose parent has not come before it keeps its number, but stays out of the tree. */
static struct error *add_node(struct folding *folding, struct node node)
{
	const struct scan_row *row = node.row;
	if (row->record == SCAN_HOLDER) {
		TRY(name_type(folding->playback->catalog, &folding->types, row->label, &node.type));
		if (row->detail && row->detail < folding->nodes.count - node.before_first)
			node.parent = node.before_first + row->detail;
		block_sum_add(&folding->nodes.items[node.parent].of_children, row->sum);
	}
	return VECTOR_PUSH(&folding->nodes, node);
}

static struct error *read_scan(struct folding *folding, const struct scan *scan)
{
	uint32_t before_first = folding->nodes.count - 1;
	uint32_t latest = 0;
	VECTOR_FOR_EACH(row, &scan->rows) {
		if (row->record == SCAN_ROOT || row->record == SCAN_HOLDER) {
			latest = folding->nodes.count;
			TRY(add_node(folding,
				     (struct node){ scan, row, .before_first = before_first }));
		}
		struct node *node = &folding->nodes.items[latest];
		node->end = row + 1;
		if (row->record == SCAN_OWN) {
			node->own = row->sum;
			node->size = row->detail;
		} else if (row->record == SCAN_SITE) {
			TRY(read_site(folding, latest, row));
		}
	}
	return NULL;
}

void holder_add_own(struct holder *holder, const struct holder *other)
{
	if (!other->own.blocks)
		return;
	holder->least_size =
		holder->own.blocks ? MIN(holder->least_size, other->least_size) : other->least_size;
	holder->most_size = MAX(holder->most_size, other->most_size);
	holder->has_mixed_sizes |= other->has_mixed_sizes;
	holder->call = other->own.bytes > holder->own.bytes ? other->call : holder->call;
	block_sum_add(&holder->own, other->own);
	block_sum_add(&holder->unrecorded, other->unrecorded);
}

/* The node as a holder that has only what is not in its children. */
static struct holder describe_node(const struct folding *folding, uint32_t id)
{
	const struct node *node = &folding->nodes.items[id];
	uint64_t size = node->size ?: node->own.bytes / MAX(node->own.blocks, 1);
	struct holder holder = {
		.title.type = node->type,
		.has_mixed_sizes = !node->size && node->own.blocks > 1,
		.least_size = size,
		.most_size = size,
		.total = block_sum_less(node->row->sum, node->of_children),
		.own = node->own,
	};
	struct block_sum unrecorded = { 0 };
	if (sum_of_all(node->scan->unrecorded).blocks && node->own.blocks > node->recorded.blocks)
		unrecorded = block_sum_less(node->own, node->recorded);
	if (scan_counts_unrecorded(folding->playback, node->scan))
		holder.unrecorded = unrecorded;
	if (node->scan->flags & SCAN_INHERITED) {
		holder.total = holder.own = node->recorded;
		block_sum_add(&holder.total, node->recorded_below);
	}

	struct ballot origin = ballots_result(&folding->origin_of_node, id);
	if (origin.lead <= 0)
		origin = ballots_result(&folding->origin_of_type, node->type);
	if (ballot_has_majority(origin) || (origin.lead > 0 && !unrecorded.blocks)) {
		holder.title.function = origin.winner;
		holder.call = origin.example;
	}
	if (holder_is_unnamed(&holder))
		holder.title.size =
			holder.has_mixed_sizes ? ROUNDED_SIZE | __builtin_clzll(size | 1) : size;
	return holder;
}

/* Finds the holder that has this title on the path to the parent or among its children. */
static struct error *find_holder(struct holder_tree *tree, struct holder added, uint32_t *id)
{
	const struct holder *parent = holder_at(tree, added.parent);
	for (*id = added.parent; *id; *id = holder_at(tree, *id)->parent) {
		if (parent->depth == HOLDER_MAX_DEPTH ||
		    memcmp(&holder_at(tree, *id)->title, &added.title, sizeof(added.title)) == 0)
			return NULL;
	}
	added.root = parent->root ?: tree->holders.count;
	added.depth = parent->depth + 1;
	added.is_lost |= parent->is_lost;
	return intern_table_add(&tree->holders, &added, id);
}

static struct error *fold_node(struct folding *folding, uint32_t id)
{
	struct node *node = &folding->nodes.items[id];
	struct holder part = describe_node(folding, id);
	struct holder added = { part.title, folding->nodes.items[node->parent].folded,
				.call = part.call };
	if (node->row->record == SCAN_ROOT) {
		if (node->row->variant != ROOT_LOST && folding->only_lost &&
		    map_find(folding->only_lost, node->scan->image))
			return NULL;
		const struct catalog *catalog = folding->playback->catalog;
		added = (struct holder){
			.title.program = catalog_image(catalog, node->scan->image)->executable,
			.image = node->scan->image,
			.is_lost = node->row->variant == ROOT_LOST,
		};
		TRY(name_root(folding->own->symbols, node->row, &added.title.root));
	} else if (!added.parent) {
		return NULL;
	}
	TRY(find_holder(folding->tree, added, &node->folded));
	struct holder *holder = holder_at(folding->tree, node->folded);
	holder_add_own(holder, &part);
	block_sum_add(&holder->total, part.total);

	struct branch key = { added.title, node->scan->image,
			      folding->nodes.items[node->parent].branch, part.least_size,
			      .holder = node->folded };
	TRY(intern_table_add(&folding->tree->branches, &key, &node->branch));
	struct branch *branch = intern_table_row(&folding->tree->branches, node->branch);
	scan_sum_add(&branch->bytes, part.total.bytes);
	return NULL;
}

/*
 * Children come before their parents here, so each total is complete when it is passed up. Until
 * the tree is linked, `first_child` only marks a holder that has children.
 */
static void sum_up(struct holder_tree *tree)
{
	for (uint32_t id = tree->holders.count - 1; id; id--) {
		struct holder *parent = holder_at(tree, holder_at(tree, id)->parent);
		block_sum_add(&parent->total, holder_at(tree, id)->total);
		parent->first_child = id;
	}
}

static bool is_unnamed_leaf(const struct holder *holder)
{
	return holder_is_unnamed(holder) && !holder->first_child;
}

/* Without stacks, the size of its blocks is all that tells one leak from another. */
static bool stands_out(const struct holder *leaf, struct block_sum leaves)
{
	return !leaf->has_mixed_sizes && leaf->own.blocks > 1 &&
	       leaf->total.bytes >= leaves.bytes / LEAST_PART_APART;
}

static struct error *merge_leaves(struct folding *folding)
{
	struct holder_tree *tree = folding->tree;
	id_list leaf_of CLEANUP(vector_deinit) = { 0 };
	VECTOR(struct block_sum) leaves_of CLEANUP(vector_deinit) = { 0 };
	TRY(VECTOR_EXTEND(&leaf_of, tree->holders.count));
	TRY(VECTOR_EXTEND(&leaves_of, tree->holders.count));
	TRY(VECTOR_EXTEND(&folding->merged_into, tree->holders.count));
	for (uint32_t id = 1; id < tree->holders.count; id++) {
		const struct holder *holder = holder_at(tree, id);
		if (is_unnamed_leaf(holder))
			block_sum_add(&leaves_of.items[holder->parent], holder->total);
	}
	for (uint32_t id = tree->holders.count - 1; id; id--) {
		struct holder *holder = holder_at(tree, id);
		uint32_t *leaf = &leaf_of.items[holder->parent];
		bool merges = is_unnamed_leaf(holder) &&
			      !stands_out(holder, leaves_of.items[holder->parent]);
		*leaf = merges && !*leaf ? id : *leaf;
		folding->merged_into.items[id] = merges ? *leaf : id;
		if (!merges || *leaf == id)
			continue;
		holder_add_own(holder_at(tree, *leaf), holder);
		block_sum_add(&holder_at(tree, *leaf)->total, holder->total);
		holder->total = holder->own = holder->unrecorded = (struct block_sum){ 0 };
	}
	for (uint32_t id = 1; id < tree->branches.count; id++) {
		struct branch *branch = intern_table_row(&tree->branches, id);
		branch->holder = folding->merged_into.items[branch->holder];
	}
	return NULL;
}

static int smallest_first(const void *left_id, const void *right_id, void *tree)
{
	const struct holder *left = holder_at(tree, *(const uint32_t *)left_id);
	const struct holder *right = holder_at(tree, *(const uint32_t *)right_id);
	return COMPARE(left->total.bytes, right->total.bytes) ?: COMPARE(right, left);
}

/* A holder without blocks, such as one that was merged, is nobody's child. */
static struct error *link_children(struct holder_tree *tree)
{
	id_list order CLEANUP(vector_deinit) = { 0 };
	for (uint32_t id = 0; id < tree->holders.count; id++) {
		holder_at(tree, id)->first_child = 0;
		if (id && holder_at(tree, id)->total.blocks)
			TRY(VECTOR_PUSH(&order, id));
	}
	id_list_sort_with(&order, smallest_first, tree);
	VECTOR_FOR_EACH(id, &order) {
		struct holder *parent = holder_at(tree, holder_at(tree, *id)->parent);
		holder_at(tree, *id)->next_sibling = parent->first_child;
		parent->first_child = *id;
	}
	return NULL;
}

static uint32_t holder_of_node(const struct folding *folding, uint32_t node)
{
	return folding->merged_into.items[folding->nodes.items[node].folded];
}

/* A pointer from a holder's own path, or back from below it, shows no other owner. */
static bool are_on_one_path(const struct holder_tree *tree, uint32_t one, uint32_t other)
{
	uint32_t lower = MAX(one, other);
	while (lower > MIN(one, other))
		lower = holder_at(tree, lower)->parent;
	return lower == MIN(one, other);
}

static struct error *add_sharer(const struct folding *folding, uint32_t id,
				const struct scan_row *row, struct intern_table *sharers)
{
	const struct node *node = &folding->nodes.items[id];
	if (!row->detail || row->detail >= folding->nodes.count - node->before_first ||
	    folding->nodes.items[node->before_first + row->detail].scan != node->scan)
		return NULL;
	struct sharer key = { holder_of_node(folding, id),
			      .holder = holder_of_node(folding, node->before_first + row->detail) };
	if (are_on_one_path(folding->tree, key.held, key.holder) ||
	    holder_at(folding->tree, key.holder)->is_lost)
		return NULL;
	uint32_t index;
	TRY(intern_table_add(sharers, &key, &index));
	struct sharer *sharer = intern_table_row(sharers, index);
	scan_sum_add(&sharer->pointers, row->sum.blocks);
	return NULL;
}

static int compare_sharers(const void *left_sharer, const void *right_sharer)
{
	const struct sharer *left = left_sharer;
	const struct sharer *right = right_sharer;
	return COMPARE(left->held, right->held)
		       ?: COMPARE(right->pointers, left->pointers)
		       ?: COMPARE(left->holder, right->holder);
}

static struct error *place_sites_and_sharers(struct folding *folding)
{
	struct holder_tree *tree = folding->tree;
	struct intern_table sharers CLEANUP(intern_table_deinit);
	INTERN_TABLE_INIT(&sharers, struct sharer, pointers);
	for (uint32_t id = 1; id < folding->nodes.count; id++) {
		const struct node *node = &folding->nodes.items[id];
		for (const struct scan_row *row = node->row; node->folded && row < node->end;
		     row++) {
			struct placement placement = { node->scan->image, row->stack,
						       holder_of_node(folding, id), row->variant,
						       row->sum };
			if (row->record == SCAN_SITE && row->variant <= 1)
				TRY(VECTOR_PUSH(&tree->placements, placement));
			else if (row->record == SCAN_SHARER)
				TRY(add_sharer(folding, id, row, &sharers));
		}
	}
	for (uint32_t id = 0; id < sharers.count; id++)
		TRY(VECTOR_PUSH(&tree->sharers, *(struct sharer *)intern_table_row(&sharers, id)));
	VECTOR_SORT(&tree->sharers, compare_sharers);
	for (uint32_t index = 0; index < tree->sharers.count; index++) {
		struct holder *held = holder_at(tree, tree->sharers.items[index].held);
		held->first_sharer = held->end_sharer ? held->first_sharer : index;
		held->end_sharer = index + 1;
	}
	return NULL;
}

struct error *holder_tree_init(struct holder_tree *tree, const struct playback *playback,
			       const scan_list *scans, const struct map *only_lost,
			       const struct own_frames *own)
{
	*tree = (struct holder_tree){ 0 };
	INTERN_TABLE_INIT(&tree->holders, struct holder, root);
	TRY(intern_table_add(&tree->holders, &(struct holder){ .parent = UINT32_MAX },
			     &(uint32_t){ 0 }));
	INTERN_TABLE_INIT(&tree->branches, struct branch, holder);
	TRY(intern_table_add(&tree->branches, &(struct branch){ 0 }, &(uint32_t){ 0 }));
	struct folding folding CLEANUP(folding_deinit) = { tree, playback, own,
							   .only_lost = only_lost };
	TRY(VECTOR_EXTEND(&folding.nodes, 1));
	VECTOR_FOR_EACH(scan, scans)
		TRY(read_scan(&folding, *scan));
	for (uint32_t id = 1; id < folding.nodes.count; id++)
		TRY(fold_node(&folding, id));
	sum_up(tree);
	TRY(merge_leaves(&folding));
	TRY(link_children(tree));
	return place_sites_and_sharers(&folding);
}

void holder_tree_deinit(struct holder_tree *tree)
{
	intern_table_deinit(&tree->holders);
	intern_table_deinit(&tree->branches);
	vector_deinit(&tree->sharers);
	vector_deinit(&tree->placements);
}

struct holder_path holder_path_to(const struct holder_tree *tree, uint32_t id)
{
	struct holder_path path = { .length = id ? holder_at(tree, id)->depth : 0 };
	for (; id; id = holder_at(tree, id)->parent)
		path.ids[holder_at(tree, id)->depth - 1] = id;
	return path;
}
