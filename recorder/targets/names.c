#include "recorder/targets/names.h"

#include <string.h>

#include "common/starts_with.h"
#include "recorder/system/path_text.h"
#include "recorder/system/procfs.h"

enum { KERNEL_NAME_LENGTH = 15 };

static void add_name(struct buffer *names, const char *name)
{
	if (name[0])
		buffer_put(names, name, strlen(name) + 1);
}

/* "nginx: worker process", "/usr/bin/redis-server *:6379" and "-bash" all start with a name. */
static const char *cut_out_first_word(char *title)
{
	size_t length = strcspn(title, " ");
	title[length - (length && title[length - 1] == ':')] = '\0';
	return basename(title + (title[0] == '-'));
}

void names_of_process(uint32_t tid, struct buffer *names)
{
	char program[NAME_MAX + 1];
	procfs_read_program_name(tid, program, sizeof(program));
	add_name(names, program);

	/* ps shows the main thread's name, even after that thread has exited. */
	uint64_t pid = tid;
	procfs_status_number(tid, "Tgid", &pid);
	char name[NAME_MAX + 1];
	procfs_read_name(pid, name, sizeof(name));
	add_name(names, name);

	struct buffer arguments CLEANUP(buffer_deinit) = { 0 };
	procfs_read_arguments(tid, &arguments);
	if (!arguments.size)
		return;
	char *first = (char *)arguments.bytes;
	for (char *word = first; word < first + arguments.size; word += strlen(word) + 1) {
		if (strlen(name) == KERNEL_NAME_LENGTH && starts_with(basename(word), name))
			add_name(names, basename(word));
	}
	/* A path can have spaces too, and then its first word is no name. */
	if (strcmp(basename(first), name) != 0)
		add_name(names, cut_out_first_word(first));
}

static bool has_suffix(const char *name, const char *suffix)
{
	return strcmp(strrchr(name, '.') ?: "", suffix) == 0;
}

const char *unit_missing_suffix(const char *unit)
{
	static const char *const suffixes[] = { ".service", ".scope", ".slice",
						".socket",  ".mount", ".swap",
						".target",  ".timer", ".path" };

	for (size_t index = 0; index < ARRAY_LENGTH(suffixes); index++) {
		if (has_suffix(unit, suffixes[index]))
			return "";
	}
	return ".service";
}

/*
 * The process's cgroup in the tree that systemd keeps: the version 1 tree of its name where that is
 * in use, else the version 2 tree.
 */
static struct path_text read_cgroup(uint32_t tid)
{
	static const char named[] = ":name=systemd:";
	static const char unified[] = "0::";

	struct path_text path = { "" };
	FILE *file AUTO_FCLOSE = procfs_open(tid, "cgroup");
	char *line AUTO_FREE = NULL;
	for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
		line[strcspn(line, "\n")] = '\0';
		const char *tree = strchrnul(line, ':');
		if (starts_with(tree, named) && strcmp(tree + strlen(named), "/") != 0)
			return path_printf("%s", tree + strlen(named));
		if (starts_with(line, unified))
			path = path_printf("%s", line + strlen(unified));
	}
	return path;
}

/* In a container that sees the host's paths, systemd's tree starts above its own init.scope. */
static char *skip_container(char *path)
{
	struct path_text init = read_cgroup(1);
	const char *scope = basename(init.text);
	size_t length = scope - init.text;
	bool is_inside = strcmp(scope, "init.scope") == 0 && strncmp(path, init.text, length) == 0;
	return is_inside ? path + length : path;
}

void names_of_units(uint32_t tid, struct buffer *names)
{
	struct path_text cgroup = read_cgroup(tid);
	char *rest = skip_container(cgroup.text);
	for (const char *unit; (unit = strsep(&rest, "/"));) {
		/* systemd puts an underscore before a name that a cgroup's file could have. */
		unit += unit[0] == '_';
		if (unit_missing_suffix(unit)[0])
			continue;
		add_name(names, unit);
		const char *at = strchr(unit, '@');
		if (at)
			add_name(names,
				 path_printf("%.*s@%s", (int)(at - unit), unit, strrchr(unit, '.'))
					 .text);
		/* Any other unit owns all below it, even a container's own units. */
		if (!has_suffix(unit, ".slice") && !starts_with(unit, "user@"))
			return;
	}
}
