#include "recorder/targets/newcomers.h"

#include "common/units.h"
#include "recorder/system/clock.h"

#define LOOK_INTERVAL SECOND

/* systemd's child has a name in parentheses while it sets up the service's sandbox. */
static bool is_being_set_up(uint32_t pid)
{
	char name[16];
	procfs_read_name(pid, name, sizeof(name));
	return name[0] == '(';
}

struct error *newcomers_find(struct newcomers *newcomers, struct process_tree *tree)
{
	if (clock_now() < newcomers->next_look)
		return NULL;
	tid_vector pids CLEANUP(vector_deinit) = { 0 };
	TRY(procfs_list_processes(&pids));
	newcomers->next_look = clock_now() + LOOK_INTERVAL;

	struct map before CLEANUP(map_deinit) = newcomers->listed;
	newcomers->listed = (struct map){ 0 };
	tid_vector due CLEANUP(vector_deinit) = { 0 };
	VECTOR_FOR_EACH(pid, &pids) {
		const struct map_entry *known = map_find(&before, *pid);
		bool waits = !known || (known->value && is_being_set_up(*pid));
		TRY(map_set(&newcomers->listed, *pid, waits));
		if (!waits && known->value)
			TRY(VECTOR_PUSH(&due, *pid));
	}
	return due.count ? process_tree_read_some(tree, &due) : NULL;
}

void newcomers_deinit(struct newcomers *newcomers)
{
	map_deinit(&newcomers->listed);
}
