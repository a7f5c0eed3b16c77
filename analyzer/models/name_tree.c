#include "analyzer/models/name_tree.h"

#include <string.h>

struct error *name_tree_init(struct name_tree *tree)
{
	*tree = (struct name_tree){ 0 };
	intern_table_init(&tree->nodes, sizeof(struct name_node), sizeof(struct name_node));
	uint32_t id;
	TRY(string_table_add(&tree->names, "", 0, &id));
	return intern_table_add(&tree->nodes, &(struct name_node){ 0 }, &id);
}

void name_tree_deinit(struct name_tree *tree)
{
	string_table_deinit(&tree->names);
	intern_table_deinit(&tree->nodes);
}

/* Moves *node to its child of that name. */
static struct error *descend(struct name_tree *tree, const char *name, enum name_kind kind,
			     uint32_t *node)
{
	struct name_node child = { .parent = *node, .kind = kind };
	size_t length = tree->across_builds ? length_without_suffix(name) : STRING_MAX_LENGTH;
	TRY(string_table_add(&tree->names, name, length, &child.name));
	return intern_table_add_under(&tree->nodes, child.parent, &child, node);
}

struct mapper {
	struct name_tree *tree;
	const struct profile *profile;
	struct map nodes; /* by the node that the stack hangs from, and the call */
	id_list unmapped;
};

static void mapper_deinit(struct mapper *mapper)
{
	map_deinit(&mapper->nodes);
	vector_deinit(&mapper->unmapped);
}

static struct error *find_node(struct mapper *mapper, const struct profile_entry *entry,
			       uint32_t call, uint32_t *node)
{
	const struct symbols *symbols = mapper->profile->symbols;
	*node = 0;
	if (!cost_rows[mapper->profile->cost].is_memory && !mapper->tree->across_builds)
		TRY(descend(mapper->tree,
			    entry->label ? symbols_string(symbols, entry->label) : "[unknown]",
			    NAME_COMMAND, node));
	if (call == CALL_EMPTY)
		return descend(mapper->tree, EMPTY_STACK_NAME, NAME_MARK, node);

	/* Only the frames below the deepest call that has a node yet are new. */
	uint64_t top = (uint64_t)*node << 32;
	const struct map_entry *known = NULL;
	for (; call > CALL_CUT && !(known = map_find(&mapper->nodes, top | call));
	     call = symbols_call(symbols, call)->parent)
		TRY(VECTOR_PUSH(&mapper->unmapped, call));
	if (known)
		*node = known->value;
	else if (call == CALL_CUT)
		TRY(descend(mapper->tree, CUT_STACK_NAME, NAME_MARK, node));

	while (mapper->unmapped.count) {
		call = mapper->unmapped.items[--mapper->unmapped.count];
		const struct function *function = function_of_call(symbols, call);
		if (!mapper->tree->across_builds ||
		    !symbols_place(symbols, symbols_call(symbols, call)->place)->inlined)
			TRY(descend(mapper->tree, function->distinct_name,
				    function->kernel ? NAME_KERNEL_FUNCTION : NAME_FUNCTION, node));
		TRY(map_set(&mapper->nodes, top | call, *node));
	}
	return NULL;
}

struct error *name_tree_add(struct name_tree *tree, const struct profile *profile,
			    path_costs *costs)
{
	struct mapper mapper CLEANUP(mapper_deinit) = { .tree = tree, .profile = profile };
	VECTOR_FOR_EACH(entry, &profile->entries) {
		uint32_t node;
		TRY(find_node(&mapper, entry, entry->call, &node));
		TRY(VECTOR_EXTEND(costs, tree->nodes.count));
		struct path_cost *cost = &costs->items[node];
		if (entry->waiter)
			TRY(find_node(&mapper, entry, entry->waiter, &cost->waiter));
		cost->value += entry->value;
		cost->count += entry->count;
		cost->growing += entry->is_in_growth ? entry->value : 0;
		cost->variance += entry->variance;
		cost->uncertain |= entry->uncertain;
	}
	return VECTOR_EXTEND(costs, tree->nodes.count);
}

struct error *name_tree_path(const struct name_tree *tree, uint32_t node, id_list *path)
{
	size_t depth = 0;
	for (uint32_t at = node; at; at = name_tree_node(tree, at)->parent)
		depth++;
	path->count = 0;
	TRY(VECTOR_EXTEND(path, depth));
	for (; depth; node = name_tree_node(tree, node)->parent)
		path->items[--depth] = node;
	return NULL;
}
