#include "recorder/sources/heap_agent/method.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/wait.h>

#include "recorder/agent/program.h"
#include "recorder/system/messages.h"
#include "recorder/system/user.h"

const char *obstacle_text(enum obstacle obstacle)
{
	static const char *const texts[OBSTACLE_COUNT] = {
		[OBSTACLE_STATIC] = "it is statically linked",
		[OBSTACLE_OWN_ALLOCATOR] = "it has an allocator built in",
		[OBSTACLE_PRIVILEGED] = "it is setuid, or changes its privileges otherwise",
		[OBSTACLE_32_BIT] = "it is a 32-bit program",
		[OBSTACLE_OTHER_LOADER] = "its C library is neither glibc nor musl",
		[OBSTACLE_SANITIZER] = "it runs with a sanitizer",
		[OBSTACLE_UNREADABLE] = "its file cannot be read or mapped",
		[OBSTACLE_NO_LIBRARY] = "it cannot load the preload library",
		[OBSTACLE_NO_SOCKET] =
			"it cannot reach the recorder, as from another network namespace",
		[OBSTACLE_NO_DESCRIPTOR] = "it has no descriptor left to greet the recorder with",
		[OBSTACLE_SECCOMP] = "it starts under a seccomp filter",
		[OBSTACLE_NO_CLOCK] = "it has switched its clock off, as strict seccomp does",
		[OBSTACLE_ENVIRONMENT] = "its environment lacks this recorder's LD_PRELOAD",
	};
	return (obstacle < OBSTACLE_COUNT ? texts[obstacle] : NULL) ?: "the cause is unknown";
}

bool find_preload_library(char path[PATH_MAX])
{
	static const char *const places[] = { "", "/../lib/reel" };

	char *program AUTO_FREE = realpath("/proc/self/exe", NULL);
	if (!program)
		return false;
	*strrchr(program, '/') = '\0';
	for (size_t index = 0; index < ARRAY_LENGTH(places); index++) {
		char tried[PATH_MAX];
		snprintf(tried, sizeof(tried), "%s%s/" PRELOAD_LIBRARY, program, places[index]);
		/* LD_PRELOAD has no way to quote these. */
		if (realpath(tried, path) && !strpbrk(path, " :$"))
			return true;
	}
	return false;
}

static enum obstacle inspect_command(const struct target_config *target)
{
	char path[PATH_MAX];
	enum obstacle obstacle = program_find(target->command[0], getenv("PATH"), path)
					 ? program_inspect(AT_FDCWD, path, true)
					 : OBSTACLE_NONE;
	if (obstacle_bars_agent(obstacle))
		return obstacle;
	if (!find_preload_library(path) || access(path, R_OK) != 0)
		return OBSTACLE_NO_LIBRARY;
	return preload_list_inspect(getenv("LD_PRELOAD") ?: "") ?: obstacle;
}

/* What can be read, and what is setuid, depends on the user, so a child asks as that user. */
static struct error *inspect_as_user(const struct target_config *target, enum obstacle *obstacle)
{
	struct user user CLEANUP(user_deinit) = { 0 };
	TRY(user_init(&user, target->user));
	int channel[2];
	*obstacle = OBSTACLE_NO_LIBRARY;
	if (pipe2(channel, O_CLOEXEC) != 0)
		return NULL;
	pid_t child = fork();
	if (child == 0) {
		if (user_become(&user) == 0)
			*obstacle = inspect_command(target);
		_exit(write(channel[1], obstacle, sizeof(*obstacle)) < 0);
	}
	close(channel[1]);
	if (child > 0 && read(channel[0], obstacle, sizeof(*obstacle)) >= 0)
		waitpid(child, NULL, 0);
	close(channel[0]);
	return NULL;
}

static bool may_use_uprobes(void)
{
	return has_capability(CAP_SYS_ADMIN) ||
	       (has_capability(CAP_BPF) && has_capability(CAP_PERFMON));
}

struct error *choose_heap_method(const struct target_config *target, enum heap_method *method,
				 enum obstacle *obstacle)
{
	bool asked = *method == VIA_PRELOAD;
	if (asked && target->kind != TARGET_COMMAND)
		return error_create("--via preload needs a command: a running process can only be "
				    "seen with --via uprobe");
	if (target->kind != TARGET_COMMAND || *method == VIA_UPROBE) {
		*method = VIA_UPROBE;
		return NULL;
	}

	if (target->user)
		TRY(inspect_as_user(target, obstacle));
	else
		*obstacle = inspect_command(target);
	const char *name = target->command[0];
	if (*obstacle == OBSTACLE_32_BIT)
		return error_create("%s is a 32-bit program; only 64-bit ones can be traced", name);
	*method = *obstacle && may_use_uprobes() ? VIA_UPROBE : VIA_PRELOAD;
	if (*method == VIA_UPROBE && (asked || *obstacle != OBSTACLE_STATIC))
		say("using uprobes, which are slower, for %s: %s", name, obstacle_text(*obstacle));
	if (*method == VIA_PRELOAD && *obstacle == OBSTACLE_NO_LIBRARY)
		return error_create(
			"cannot find " PRELOAD_LIBRARY " beside reel-record or in "
			"../lib/reel, on a path without spaces or colons: put it there, "
			"or run as root for uprobes");
	return NULL;
}
