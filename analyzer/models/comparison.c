#include "analyzer/models/comparison.h"

#include <string.h>

static struct error *read_profiles(struct analysis *const analyses[SIDES], enum cost cost,
				   struct comparison *comparison)
{
	for (int side = BEFORE; side < SIDES; side++) {
		if (playback_is_census(analyses[side]->playback))
			return error_create("%s is a census, which has no stacks to compare: see "
					    "'reel holders' for each trace, or record with "
					    "--scan=INTERVAL to see what grows",
					    analyses[side]->playback->name);
		TRY(analysis_want(analyses[side], cost));
	}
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

static uint64_t size_of(const struct change *change)
{
	return change_size(change_expected(change), change->values[AFTER]);
}

static void change_add(struct change *sum, const struct change *change)
{
	for (int side = BEFORE; side < SIDES; side++) {
		sum->values[side] += change->values[side];
		sum->variances[side] += change->variances[side];
	}
	sum->of_length += change->of_length;
	sum->uncertain |= change->uncertain;
}

/* Of leaks, only what grows builds up with time. */
static struct change change_of_node(const struct comparison *comparison, uint32_t node)
{
	struct change change = { 0 };
	for (int side = BEFORE; side < SIDES; side++) {
		const struct path_cost *cost = &comparison->costs[side].items[node];
		change.values[side] = cost->value;
		change.variances[side] = cost->variance;
		change.uncertain |= cost->uncertain;
	}
	const struct path_cost *before = &comparison->costs[BEFORE].items[node];
	uint64_t built_up = cost_is_of_leaks(comparison->profiles[BEFORE]->cost) ? before->growing
										 : before->value;
	change.of_length = (comparison->scale - 1) * (double)built_up;
	return change;
}

static int compare_stacks(const void *left_stack, const void *right_stack)
{
	const struct stack_change *left = left_stack;
	const struct stack_change *right = right_stack;
	return COMPARE(size_of(&right->change), size_of(&left->change))
		       ?: COMPARE(left->node, right->node);
}

static struct error *list_stacks(struct comparison *comparison)
{
	for (uint32_t node = 0; node < comparison->tree.nodes.count; node++) {
		struct stack_change stack = { node, change_of_node(comparison, node) };
		change_add(&comparison->total, &stack.change);
		if (stack.change.values[BEFORE] || stack.change.values[AFTER])
			TRY(VECTOR_PUSH(&comparison->stacks, stack));
	}
	VECTOR_SORT(&comparison->stacks, compare_stacks);
	return NULL;
}

static bool has_new_growth(const struct changed_finding *finding)
{
	return finding->sides->is_growing[AFTER] && !finding->sides->is_growing[BEFORE];
}

static int compare_findings(const void *left_finding, const void *right_finding)
{
	const struct changed_finding *left = left_finding;
	const struct changed_finding *right = right_finding;
	return COMPARE(has_new_growth(right), has_new_growth(left))
		       ?: COMPARE(size_of(&right->change), size_of(&left->change))
		       ?: strcmp(left->sides->function, right->sides->function);
}

static struct error *list_findings(struct comparison *comparison)
{
	TRY(finding_changes_init(&comparison->finding_changes, comparison->profiles));
	VECTOR_FOR_EACH(row, &comparison->finding_changes.rows) {
		struct change change = { { row->bytes[BEFORE], row->bytes[AFTER] },
					 finding_change_of_length(row, comparison->scale),
					 { row->variance[BEFORE], row->variance[AFTER] },
					 row->uncertain };
		TRY(VECTOR_PUSH(&comparison->findings, (struct changed_finding){ row, change }));
	}
	VECTOR_SORT(&comparison->findings, compare_findings);
	return NULL;
}

static int compare_functions(const void *left_change, const void *right_change)
{
	const struct function_change *left = left_change;
	const struct function_change *right = right_change;
	return COMPARE(size_of(&right->self), size_of(&left->self))
		       ?: COMPARE(size_of(&right->total), size_of(&left->total))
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
		uint32_t self = comparison->costs[AFTER].items[stack->node].waiter
					?: comparison->costs[BEFORE].items[stack->node].waiter ?: stack->node;
		for (uint32_t node = stack->node; node; node = name_tree_node(tree, node)->parent) {
			uint32_t name = name_tree_node(tree, node)->name;
			if (last_charged[name] == stack->node)
				continue;
			last_charged[name] = stack->node;
			struct function_change *change = &comparison->functions.items[name];
			change->name = name_tree_name(tree, node);
			change_add(&change->total, &stack->change);
			if (name == name_tree_node(tree, self)->name)
				change_add(&change->self, &stack->change);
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
	created->scale = scale_of_before(created->profiles);
	TRY(list_stacks(created));
	TRY(list_findings(created));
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
	vector_deinit(&comparison->findings);
	finding_changes_deinit(&comparison->finding_changes);
	warnings_deinit(&comparison->warnings);
	free(comparison);
}

uint64_t comparison_margin(const struct comparison *comparison, const struct change *change)
{
	double values = (double)change->values[BEFORE] + (double)change->values[AFTER];
	double step = (change->variances[BEFORE] + change->variances[AFTER]) / fmax(values, 1);
	double scale = 1 + change->of_length / (double)MAX(change->values[BEFORE], 1);
	return change_margin(comparison->profiles, change->variances, scale, step);
}

bool change_is_noise(const struct comparison *comparison, const struct change *change)
{
	uint64_t margin = comparison_margin(comparison, change);
	return margin && size_of(change) <= margin;
}

struct error *comparison_find_noise(const struct comparison *comparison, bool **is_noise)
{
	uint32_t count = comparison->tree.nodes.count;
	struct change *totals AUTO_FREE = NULL;
	TRY_ALLOCATE(totals, count);
	TRY_ALLOCATE(*is_noise, count);
	for (uint32_t node = count; node--;) {
		struct change own = change_of_node(comparison, node);
		struct change *total = &totals[node];
		change_add(total, &own);
		(*is_noise)[node] = total->values[BEFORE] != total->values[AFTER] &&
				    change_is_noise(comparison, total);
		if (node)
			change_add(&totals[name_tree_node(&comparison->tree, node)->parent], total);
	}
	return NULL;
}
