#include "recorder/targets/process_tree.h"

static uint32_t parent_of(const struct process_tree *tree, uint32_t pid)
{
	const struct map_entry *entry = map_find(&tree->parents, pid);
	return entry ? entry->value : 0;
}

struct error *process_tree_read_some(struct process_tree *tree, const tid_vector *pids)
{
	uint32_t recorder = getpid();
	VECTOR_FOR_EACH(pid, pids) {
		if (*pid == recorder)
			continue;
		TRY(VECTOR_PUSH(&tree->pids, *pid));
		TRY(map_set(&tree->parents, *pid, procfs_parent(*pid)));
	}
	for (uint32_t pid = getppid(); pid && !map_find(&tree->ancestors, pid);
	     pid = procfs_parent(pid))
		TRY(map_set(&tree->ancestors, pid, 0));
	return NULL;
}

struct error *process_tree_read(struct process_tree *tree)
{
	tid_vector listed CLEANUP(vector_deinit) = { 0 };
	TRY(procfs_list_processes(&listed));
	return process_tree_read_some(tree, &listed);
}

void process_tree_deinit(struct process_tree *tree)
{
	vector_deinit(&tree->pids);
	map_deinit(&tree->parents);
	map_deinit(&tree->ancestors);
}

bool process_tree_is_under(const struct process_tree *tree, uint32_t pid, const struct map *roots)
{
	/* A pid that was reused during the listing could close a circle. */
	for (size_t steps = 0; pid && steps <= tree->pids.count; steps++) {
		if (map_find(roots, pid))
			return true;
		pid = parent_of(tree, pid);
	}
	return false;
}
