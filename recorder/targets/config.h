/* Whom a recording is of. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/lists.h"

enum target_kind {
	TARGET_NONE, /* the sources are only being tried */
	TARGET_COMMAND,
	TARGET_PIDS, /* running processes, chosen by pid, name or unit */
	TARGET_UNITS, /* the processes of units, whenever they run */
	TARGET_CGROUP,
	TARGET_ALL,
};

/* Only the members of its kind are set. */
struct target_config {
	enum target_kind kind;
	char *const *command;
	const char *user; /* who runs the command, or NULL */
	bool follow; /* the command's descendants after its end, or units across restarts */
	bool forwards_signals; /* to the command, for which the recorder then stands in */
	VECTOR(uint32_t) pids;
	text_list names;
	text_list units; /* of systemd, as they were typed */
	bool children; /* take the descendants that run already; names and units imply it */
	const char *cgroup; /* the path of its folder */
};

/* Whether the targets are picked from all of the machine's processes, as they come. */
static inline bool target_is_machine_wide(const struct target_config *target)
{
	return target->kind == TARGET_CGROUP || target->kind == TARGET_ALL;
}
