#include "recorder/targets/commands.h"

#include <fcntl.h>
#include <linux/capability.h>

#include "recorder/agent/program.h"
#include "recorder/system/user.h"

bool is_wrapper(const char *name)
{
	static const char *const wrappers[] = {
		"chroot",  "chrt",    "env",	 "ionice",  "nice",   "nohup",
		"numactl", "prlimit", "setarch", "setpriv", "stdbuf", "taskset",
	};

	for (size_t index = 0; index < ARRAY_LENGTH(wrappers); index++) {
		if (strcmp(name, wrappers[index]) == 0)
			return true;
	}
	return false;
}

static bool gains_privileges(const char *name)
{
	char path[PATH_MAX];
	return program_find(name, getenv("PATH"), path) &&
	       program_inspect(AT_FDCWD, path, false) == OBSTACLE_PRIVILEGED;
}

/* The kernel grants an exec no privileges under a tracer that lacks CAP_SYS_PTRACE. */
bool ptrace_would_change(char *const *command)
{
	if (has_capability(CAP_SYS_PTRACE))
		return false;
	bool gains = gains_privileges(command[0]);
	for (char *const *word = command + 1; *word && is_wrapper(basename(command[0])); word++)
		gains |= gains_privileges(*word);
	return gains;
}
