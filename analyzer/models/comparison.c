#include "analyzer/models/comparison.h"

#include <string.h>

static struct error *read_profiles(struct analysis *const analyses[SIDES], enum cost cost,
				   struct comparison *comparison)
{
	for (int side = BEFORE; side < SIDES; side++)
		TRY(analysis_want(analyses[side], cost));
	if (cost_rows[cost].is_memory && analyses[BEFORE]->space != analyses[AFTER]->space)
		return error_create("only one of the traces has heap events: choose with --space");

	for (int side = BEFORE; side < SIDES; side++) {
		TRY(profile_read(analyses[side], cost, &comparison->profiles[side]));
		TRY(warnings_merge(&comparison->warnings, side == BEFORE ? "before: " : "after: ",
				   &comparison->profiles[side]->warnings));
	}
	const char *before = comparison->profiles[BEFORE]->unit_name;
	const char *after = comparison->profiles[AFTER]->unit_name;
	if (strcmp(before, after) != 0)
		return error_create("one trace measures %s and the other %s: record both with the "
				    "same --cpu-event",
				    before, after);
	return NULL;
}

static int compare_stacks(const void *left_node, const void *right_node, void *context)
{
	const path_costs *costs = context;
	uint32_t left = *(const uint32_t *)left_node;
	uint32_t right = *(const uint32_t *)right_node;
	return COMPARE(change_size(costs[BEFORE].items[right].value,
				   costs[AFTER].items[right].value),
		       change_size(costs[BEFORE].items[left].value, costs[AFTER].items[left].value))
		       ?: COMPARE(left, right);
}

static struct error *list_stacks(struct comparison *comparison)
{
	path_costs *costs = comparison->costs;
	for (uint32_t node = 0; node < comparison->tree.nodes.count; node++) {
		if (costs[BEFORE].items[node].value || costs[AFTER].items[node].value)
			TRY(VECTOR_PUSH(&comparison->stacks, node));
	}
	if (comparison->stacks.count)
		qsort_r(comparison->stacks.items, comparison->stacks.count, sizeof(uint32_t),
			compare_stacks, costs);
	return NULL;
}

static int compare_functions(const void *left_change, const void *right_change)
{
	const struct function_change *left = left_change;
	const struct function_change *right = right_change;
	return COMPARE(change_size(right->self[BEFORE], right->self[AFTER]),
		       change_size(left->self[BEFORE], left->self[AFTER]))
		       ?: COMPARE(change_size(right->total[BEFORE], right->total[AFTER]),
				  change_size(left->total[BEFORE], left->total[AFTER]))
		       ?: strcmp(left->name, right->name);
}

static struct error *list_functions(struct comparison *comparison)
{
	const struct name_tree *tree = &comparison->tree;
	size_t names = tree->names.strings.count;
	uint32_t *last_charged AUTO_FREE = NULL;
	TRY_ALLOCATE(last_charged, names);
	TRY(VECTOR_EXTEND(&comparison->functions, names));

	VECTOR_FOR_EACH(stack, &comparison->stacks) {
		for (uint32_t node = *stack; node; node = name_tree_node(tree, node)->parent) {
			uint32_t name = name_tree_node(tree, node)->name;
			if (last_charged[name] == *stack)
				continue;
			last_charged[name] = *stack;
			struct function_change *change = &comparison->functions.items[name];
			change->name = name_tree_name(tree, node);
			for (int side = BEFORE; side < SIDES; side++) {
				const struct path_cost *cost =
					&comparison->costs[side].items[*stack];
				change->self[side] += node == *stack ? cost->value : 0;
				change->total[side] += cost->value;
				change->uncertain |= cost->uncertain;
			}
		}
	}

	comparison->functions.count = 0;
	for (size_t name = 0; name < names; name++) {
		if (last_charged[name])
			comparison->functions.items[comparison->functions.count++] =
				comparison->functions.items[name];
	}
	VECTOR_SORT(&comparison->functions, compare_functions);
	return NULL;
}

struct error *comparison_create(struct analysis *const analyses[SIDES], enum cost cost,
				struct comparison **comparison)
{
	struct comparison *created AUTO(comparison_destroy) = NULL;
	TRY_ALLOCATE(created, 1);
	TRY(read_profiles(analyses, cost, created));
	TRY(name_tree_init(&created->tree));
	created->tree.across_builds = true;
	for (int side = BEFORE; side < SIDES; side++)
		TRY(name_tree_add(&created->tree, created->profiles[side], &created->costs[side]));
	TRY(VECTOR_EXTEND(&created->costs[BEFORE], created->tree.nodes.count));
	TRY(list_stacks(created));
	TRY(list_functions(created));
	*comparison = TAKE(created);
	return NULL;
}

void comparison_destroy(struct comparison *comparison)
{
	if (!comparison)
		return;
	for (int side = BEFORE; side < SIDES; side++)
		vector_deinit(&comparison->costs[side]);
	name_tree_deinit(&comparison->tree);
	vector_deinit(&comparison->stacks);
	vector_deinit(&comparison->functions);
	warnings_deinit(&comparison->warnings);
	free(comparison);
}
