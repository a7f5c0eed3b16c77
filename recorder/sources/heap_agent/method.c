#include "recorder/sources/heap_agent/method.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "recorder/agent/patches/policy.h"
#include "recorder/agent/patches/survey.h"
#include "recorder/agent/program.h"
#include "recorder/kernel/abilities.h"
#include "recorder/system/messages.h"
#include "recorder/system/user.h"

const char *obstacle_text(enum obstacle obstacle)
{
	static const char *const texts[OBSTACLE_COUNT] = {
		[OBSTACLE_STATIC] = "it is statically linked",
		[OBSTACLE_PRIVILEGED] = "it is setuid, or changes its privileges otherwise",
		[OBSTACLE_32_BIT] = "it is a 32-bit program",
		[OBSTACLE_OTHER_LOADER] = "its C library is neither glibc nor musl",
		[OBSTACLE_SANITIZER] = "it runs with a sanitizer",
		[OBSTACLE_UNREADABLE] = "its file cannot be read or mapped",
		[OBSTACLE_TOO_LARGE] = "there is no address space to examine its file in",
		[OBSTACLE_NO_LIBRARY] = "it cannot load the preload library",
		[OBSTACLE_NO_SOCKET] =
			"it cannot reach the recorder, as from another network namespace",
		[OBSTACLE_NO_DESCRIPTOR] = "it has no descriptor left to greet the recorder with",
		[OBSTACLE_SECCOMP] = "it starts under a seccomp filter",
		[OBSTACLE_NO_CLOCK] = "it has switched its clock off, as strict seccomp does",
		[OBSTACLE_ENVIRONMENT] = "its environment lacks this recorder's LD_PRELOAD",
		[OBSTACLE_PATCH_UNMOVABLE] = "the code that needs a patch cannot be moved safely",
		[OBSTACLE_PATCH_INLINED] = "it was inlined into its callers",
		[OBSTACLE_PATCH_CHANGED] = "something has changed the code that needs a patch",
		[OBSTACLE_PATCH_COUNTED] = "--count may set a probe in the code that needs a patch",
		[OBSTACLE_PATCH_THREADS] =
			"other threads could be running in the code that needs a patch",
		[OBSTACLE_PATCH_NO_ROOM] = "there is no room for a patch",
		[OBSTACLE_PATCH_UNREADABLE] = "the symbols that say where to patch cannot be read",
		[OBSTACLE_PATCH_TOO_LARGE] = "there is no address space to read its symbols in",
		[OBSTACLE_PATCH_OLD_LOADER] = "glibc before 2.35 does not list them",
		[OBSTACLE_PATCH_FILTERED] = "a seccomp filter may forbid patching code",
		[OBSTACLE_PATCH_MDWE] = "memory-deny-write-execute forbids patching code",
		[OBSTACLE_PATCH_REFUSED] = "the system refuses to make code writable for a patch",
		[OBSTACLE_PYTHON_HOOKED] =
			"tracemalloc, PYTHONMALLOC or a second Python is in the way",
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

uint32_t count_survived_filters(bool (*trial)(void))
{
	uint32_t filters = policy_count_filters();
	if (!filters || filters == UNKNOWN_FILTERS)
		return 0;
	pid_t child = fork();
	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		_exit(!trial());
	}
	int status;
	return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && !status
		       ? filters
		       : 0;
}

/* Only the counts are of use afterwards, since the file is closed again. */
static bool survey_program(const char *path, struct survey *survey)
{
	struct module_file file;
	if (!module_file_open(&file, path))
		return false;
	*survey = (struct survey){ .file = &file, .may_move_calls = true };
	survey_run(survey);
	survey->file = NULL;
	module_file_close(&file);
	return true;
}

/* What would keep the agent from patching an allocator that is linked into the program. */
static enum obstacle inspect_own_allocator(const char *path)
{
	struct survey survey;
	if (!survey_program(path, &survey))
		return OBSTACLE_NONE;
	if (survey_count(&survey, VERDICT_UNMOVABLE))
		return OBSTACLE_PATCH_UNMOVABLE;
	return survey_count(&survey, VERDICT_PATCH)
		       ? policy_inspect(count_survived_filters(policy_try))
		       : OBSTACLE_NONE;
}

static enum obstacle inspect_command(const struct target_config *target)
{
	char path[PATH_MAX];
	enum obstacle obstacle =
		program_find(target->command[0], getenv("PATH"), path)
			? program_inspect(AT_FDCWD, path, true) ?: inspect_own_allocator(path)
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

bool may_use_uprobes(void)
{
	return may_load_programs() && kernel_abilities()->has_ring;
}

/* False unless the command is statically linked. */
static bool survey_static_command(const char *name, struct survey *survey)
{
	char path[PATH_MAX];
	return program_find(name, getenv("PATH"), path) &&
	       program_inspect(AT_FDCWD, path, false) == OBSTACLE_STATIC &&
	       survey_program(path, survey);
}

static bool is_static_with_allocator(const char *name)
{
	struct survey survey;
	return survey_static_command(name, &survey) && survey_count(&survey, VERDICT_PATCH);
}

bool command_hides_its_heap(const char *name)
{
	struct survey survey;
	return survey_static_command(name, &survey) && !survey.count;
}

static struct error *choose_for_command(const struct target_config *target, bool may_inject,
					enum heap_method *method, enum obstacle *obstacle)
{
	enum heap_method asked = *method;
	if (target->user)
		TRY(inspect_as_user(target, obstacle));
	else
		*obstacle = inspect_command(target);

	const char *name = target->command[0];
	if (*obstacle == OBSTACLE_32_BIT)
		return error_create("%s is a 32-bit program; only 64-bit ones can be traced", name);
	/* A static program without an allocator may still run others that can be preloaded. */
	if (asked == VIA_INJECT || (*obstacle && may_inject && is_static_with_allocator(name))) {
		if (asked == VIA_PRELOAD)
			say("injecting the agent into %s: %s", name,
			    obstacle_text(OBSTACLE_STATIC));
		*method = VIA_INJECT;
		return NULL;
	}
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

struct error *choose_heap_method(const struct target_config *target, bool may_inject,
				 enum heap_method *method, enum obstacle *obstacle)
{
	if (*method == VIA_PRELOAD && target->kind != TARGET_COMMAND)
		return error_create("--via preload needs a command: a running process is seen with "
				    "--via inject or --via uprobe");
	if (*method == VIA_INJECT && !may_inject)
		say("using uprobes, which are slower: the probes of --count would be in the way of "
		    "the agent's patches");
	if (*method == VIA_UPROBE || (!may_inject && (*method == VIA_INJECT || !target->command)))
		*method = VIA_UPROBE;
	else if (target->kind == TARGET_COMMAND)
		return choose_for_command(target, may_inject, method, obstacle);
	else
		*method = VIA_INJECT;
	return NULL;
}
