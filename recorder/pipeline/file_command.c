#include "recorder/pipeline/file_command.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#include "common/starts_with.h"
#include "common/string_printf.h"
#include "recorder/system/procfs.h"

/* Whether the shell would expand $1 or $@ somewhere in the text. */
static bool places_argument(const char *text)
{
	char quote = 0;
	for (const char *at = text; *at; at++) {
		if (*at == quote)
			quote = 0;
		else if (quote == '\'')
			continue;
		else if (*at == '\\' && at[1])
			at++;
		else if (!quote && (*at == '\'' || *at == '"'))
			quote = *at;
		else if (starts_with(at, "$1") || starts_with(at, "${1") || starts_with(at, "$@"))
			return true;
	}
	return false;
}

/* Two dumps of one second can start at the same chunk, and then differ only in their sizes. */
static struct path_text unique_name(const struct series *series, const struct stored_trace *trace)
{
	char time[32] = "";
	struct tm parts;
	if (gmtime_r(&trace->status.st_mtim.tv_sec, &parts))
		strftime(time, sizeof(time), "%Y%m%dT%H%M%SZ", &parts);
	return path_printf("%.*s.%s-%08" PRIx32 "-%" PRIu64 "-%jd" TRACE_EXTENSION,
			   trace_stem_length(series->name), series->name, time,
			   trace->first.recording, trace->first.sequence,
			   (intmax_t)trace->status.st_size);
}

/* glibc has posix_spawn_file_actions_addclosefrom_np only from 2.34 on. */
static int add_closes(posix_spawn_file_actions_t *actions, const id_list *descriptors)
{
	/* It is EBADF for a number above the limit, which can only have been inherited. */
	VECTOR_FOR_EACH(number, descriptors) {
		if (*number > STDERR_FILENO &&
		    posix_spawn_file_actions_addclose(actions, (int)*number) == ENOMEM)
			return ENOMEM;
	}
	return 0;
}

/* Returns 0 or an errno value. */
static int spawn_shell(char *const *arguments, const id_list *descriptors, pid_t *pid)
{
	posix_spawn_file_actions_t actions CLEANUP(posix_spawn_file_actions_destroy);
	posix_spawnattr_t attributes CLEANUP(posix_spawnattr_destroy);
	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	sigset_t none;
	sigset_t all;
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	/* The recorder's input and output are the recorded command's. */
	return posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0)
		       ?: posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO)
		       ?: add_closes(&actions, descriptors)
		       ?: posix_spawn(pid, "/bin/sh", &actions, &attributes, arguments, environ);
}

struct error *file_command_start(const struct file_command *command, const struct series *series,
				 uint64_t number, const struct stored_trace *trace, pid_t *pid)
{
	prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
	struct sched_param priority;
	if (sched_getparam(0, &priority) == 0 && priority.sched_priority)
		sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){ 0 });

	char *folder AUTO_FREE =
		realpath(path_printf("/proc/self/fd/%d", series->folder).text, NULL);
	if (!folder)
		return error_from_errno(errno, "cannot find its folder");
	char *path AUTO_FREE =
		string_printf("%s/%s", folder[1] ? folder : "", series_name(series, number).text);
	/* Both names come as arguments, which the shell does not parse. */
	char *script AUTO_FREE =
		string_printf("ulimit -S -n %ju; export REEL_UNIQUE_NAME=\"$1\"; shift; %s%s",
			      (uintmax_t)command->open_files, command->text,
			      places_argument(command->text) ? "" : " \"$1\"");
	TRY_MEMORY(path && script);
	struct path_text unique = unique_name(series, trace);
	id_list descriptors CLEANUP(vector_deinit) = { 0 };
	TRY(procfs_list_descriptors(&descriptors));
	int failure = spawn_shell((char *[]){ "sh", "-c", script, "sh", unique.text, path, NULL },
				  &descriptors, pid);
	return failure ? error_from_errno(failure, "cannot run /bin/sh") : NULL;
}
