#include "recorder/targets/strays.h"

#include <string.h>

#include "common/units.h"
#include "recorder/agent/protocol.h"
#include "recorder/system/procfs_maps.h"

enum { PID_MAX_LIMIT = 1 << 22, WORD_BITS = 64 };

enum kinship { STRANGER, DESCENDANT, UNDECIDED };

void strays_deinit(struct strays *strays)
{
	free(strays->founders);
}

struct error *strays_expect(struct strays *strays, uint32_t pid)
{
	if (!strays->founders)
		TRY_ALLOCATE(strays->founders, PID_MAX_LIMIT / WORD_BITS);
	if (pid < PID_MAX_LIMIT)
		strays->founders[pid / WORD_BITS] |= 1ULL << pid % WORD_BITS;
	return NULL;
}

static bool is_group_of_recording(const struct strays *strays, pid_t group)
{
	return group == getpgrp() || (strays->founders && group > 0 && group < PID_MAX_LIMIT &&
				      strays->founders[group / WORD_BITS] >> group % WORD_BITS & 1);
}

static struct error *notice_agent(void *found, const struct code_region *region)
{
	*(bool *)found |= strstr(region->path, "/" PRELOAD_LIBRARY) != NULL;
	return NULL;
}

/*
 * An orphan's new parent is in another group, as a rule. So is the shell that has started the
 * recorder and the rest of its pipeline.
 */
static bool is_orphan(uint32_t tid)
{
	uint64_t parent;
	if (!procfs_status_number(tid, "PPid", &parent))
		return false;
	return parent == 1 ||
	       ((pid_t)parent != getppid() && getpgid((pid_t)parent) != getpgid((pid_t)tid));
}

static bool has_possible_user(uint32_t tid)
{
	uint64_t user;
	return geteuid() == 0 || (procfs_status_number(tid, "Uid", &user) && user == geteuid());
}

static bool bears_mark(const struct strays *strays, uint32_t tid)
{
	char *entry AUTO_FREE = NULL;
	/* A process that has made itself undumpable, as ssh-agent does, cannot be examined. */
	if (!procfs_find_variable(tid, PRELOAD_VARIABLE "=", &entry))
		return has_possible_user(tid) && is_orphan(tid);
	if (entry)
		return strstr(entry, strays->mark);
	/* A server that rewrites its title writes over its first environment. */
	bool has_agent = false;
	if (is_orphan(tid))
		error_destroy(procfs_visit_code(tid, notice_agent, &has_agent));
	return has_agent;
}

static enum kinship examine(const struct strays *strays, uint32_t pid)
{
	uint32_t tid = procfs_running_thread(pid);
	/* Kernel threads are in group 0, as is a recorder that init has started directly. */
	if (!tid || procfs_is_kernel_thread(tid))
		return STRANGER;
	/* During an exec a process has neither its old environment and code nor its new ones. */
	uint64_t code = procfs_code_start(tid);
	if (bears_mark(strays, tid))
		return DESCENDANT;
	return code && code == procfs_code_start(tid) ? STRANGER : UNDECIDED;
}

struct error *strays_find(const struct strays *strays, tid_vector *pids, bool *unsure)
{
	tid_vector all CLEANUP(vector_deinit) = { 0 };
	TRY(procfs_list_processes(&all));
	/* Start times are whole ticks, which the conversion to the wall clock blurs a little. */
	uint64_t earliest = procfs_start_wall_time(getpid()) - 5 * MILLISECOND;
	VECTOR_FOR_EACH(pid, &all) {
		if (*pid == (uint32_t)getpid() ||
		    !is_group_of_recording(strays, getpgid((pid_t)*pid)))
			continue;
		uint64_t start = procfs_start_wall_time(*pid);
		if (start && start < earliest)
			continue;
		enum kinship kinship = examine(strays, *pid);
		*unsure |= kinship == UNDECIDED;
		if (kinship == DESCENDANT)
			TRY(VECTOR_PUSH(pids, *pid));
	}
	return NULL;
}
