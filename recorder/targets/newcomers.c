#include "recorder/targets/newcomers.h"

#include <string.h>

#include "common/units.h"
#include "recorder/system/clock.h"

#define LOOK_INTERVAL SECOND

enum stage { STAGE_SET_UP, STAGE_STARTED, STAGE_EXAMINED };

/*
 * While systemd sets up a service's sandbox, its child has a name in parentheses. From version 255
 * on the child is a program of its own, which takes that name only after a while.
 */
static bool is_being_set_up(uint32_t pid)
{
	char name[32];
	procfs_read_program_name(pid, name, sizeof(name));
	if (strcmp(name, "systemd-executor") == 0)
		return true;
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
		enum stage stage = known ? known->value : STAGE_SET_UP;
		bool waits = stage != STAGE_EXAMINED;
		if (waits)
			stage = is_being_set_up(*pid) ? STAGE_SET_UP : stage + 1;
		TRY(map_set(&newcomers->listed, *pid, stage));
		if (waits && stage == STAGE_EXAMINED)
			TRY(VECTOR_PUSH(&due, *pid));
	}
	return due.count ? process_tree_read_some(tree, &due) : NULL;
}

void newcomers_deinit(struct newcomers *newcomers)
{
	map_deinit(&newcomers->listed);
}
