#include "recorder/system/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "common/clock.h"
#include "common/elf_file.h"
#include "common/starts_with.h"
#include "recorder/system/path_text.h"
#include "recorder/system/procfs_maps.h"

FILE *procfs_open(uint32_t tid, const char *name)
{
	return fopen(path_printf("/proc/%u/%s", tid, name).text, "re");
}

struct error *procfs_check(void)
{
	char own[16] = "";
	if (readlink("/proc/self", own, sizeof(own) - 1) > 0 && strtol(own, NULL, 10) == getpid())
		return NULL;
	return error_create("/proc is missing or shows another pid namespace: mount it here, as "
			    "unshare --mount-proc does");
}

bool procfs_status_number(uint32_t tid, const char *key, uint64_t *number)
{
	FILE *status AUTO_FCLOSE = procfs_open(tid, "status");
	char *line AUTO_FREE = NULL;
	for (size_t capacity = 0; status && getline(&line, &capacity, status) > 0;) {
		if (starts_with(line, key) && line[strlen(key)] == ':') {
			*number = strtoull(strrchr(line, '\t') ?: strchr(line, ':') + 1, NULL, 10);
			return true;
		}
	}
	return false;
}

/* Appends the ids that the folder lists. Only a main thread stays there after its exit. */
static struct error *list_ids(const char *path, uint32_t main_thread, id_list *ids)
{
	DIR *folder AUTO(closedir) = opendir(path);
	if (!folder)
		return error_from_errno(errno, "cannot read %s", path);
	for (struct dirent *entry; (entry = readdir(folder));) {
		uint32_t id = strtoul(entry->d_name, NULL, 10);
		if (id && (id != main_thread || !procfs_is_exiting(id)))
			TRY(VECTOR_PUSH(ids, id));
	}
	return NULL;
}

struct error *procfs_list_processes(tid_vector *pids)
{
	return list_ids("/proc", 0, pids);
}

struct error *procfs_list_descriptors(id_list *numbers)
{
	return list_ids("/proc/self/fd", 0, numbers);
}

struct error *procfs_list_threads(uint32_t pid, tid_vector *tids)
{
	return list_ids(path_printf("/proc/%u/task", pid).text, pid, tids);
}

uint32_t procfs_translate_tid(uint32_t pid, uint32_t inner_pid, uint32_t inner_tid)
{
	if (inner_tid == inner_pid)
		return pid;
	if (inner_pid == pid)
		return inner_tid;
	tid_vector tids CLEANUP(vector_deinit) = { 0 };
	error_destroy(procfs_list_threads(pid, &tids));
	for (size_t index = tids.count; index--;) {
		uint64_t inner;
		if (procfs_status_number(tids.items[index], "NSpid", &inner) && inner == inner_tid)
			return tids.items[index];
	}
	return inner_tid;
}

uint32_t procfs_running_thread(uint32_t pid)
{
	if (!procfs_is_exiting(pid))
		return pid;
	tid_vector tids CLEANUP(vector_deinit) = { 0 };
	struct error *error AUTO_ERROR = procfs_list_threads(pid, &tids);
	/* Under hidepid, /proc leaves out a process that has changed its user. */
	if (error)
		return getpgid((pid_t)pid) >= 0 ? pid : 0;
	VECTOR_FOR_EACH(tid, &tids) {
		if (!procfs_is_exiting(*tid))
			return *tid;
	}
	return 0;
}

bool procfs_find_variable(uint32_t tid, const char *prefix, char **entry)
{
	FILE *file AUTO_FCLOSE = procfs_open(tid, "environ");
	if (!file)
		return errno != EACCES && errno != EPERM;
	char *line AUTO_FREE = NULL;
	for (size_t capacity = 0; !*entry && getdelim(&line, &capacity, '\0', file) > 0;) {
		if (starts_with(line, prefix))
			*entry = TAKE(line);
	}
	return true;
}

static struct error *open_program(uint32_t tid, struct elf_file **program)
{
	struct path_text path = path_printf("/proc/%u/exe", tid);
	int descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
	return descriptor < 0 ? error_from_errno(errno, "cannot open %s", path.text)
			      : elf_file_open(descriptor, program);
}

bool procfs_has_loader(uint32_t tid)
{
	struct elf_file *program AUTO(elf_file_destroy) = NULL;
	struct error *error AUTO_ERROR = open_program(tid, &program);
	return !error && (elf_file_segment(program, PT_INTERP) || elf_file_soname(program)[0]);
}

bool procfs_is_32_bit(uint32_t tid)
{
	struct elf_file *program AUTO(elf_file_destroy) = NULL;
	struct error *error AUTO_ERROR = open_program(tid, &program);
	return error && error_number(error) == ELIBBAD;
}

/* The fields of a stat file, as proc(5) numbers them. */
enum stat_field {
	STAT_NAME = 2, /* it may hold any character */
	STAT_STATE = 3,
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_CHILDREN_USER_TICKS = 16,
	STAT_CHILDREN_SYSTEM_TICKS = 17,
	STAT_START_TICKS = 22,
	STAT_CODE_START = 26,
	STAT_STACK_START = 28,
	STAT_ARGUMENTS_START = 48,
	STAT_ARGUMENTS_END = 49,
	STAT_EXIT_CODE = 52,
};

enum { PF_EXITING = 4, PF_FORKNOEXEC = 0x40, PF_KTHREAD = 0x200000 };
enum { STAT_SIZE = 1024 };

/* Returns where the field begins in `line`, or NULL. */
static const char *find_stat_field(uint32_t tid, enum stat_field wanted, char line[STAT_SIZE])
{
	FILE *file AUTO_FCLOSE = procfs_open(tid, "stat");
	line[file ? fread(line, 1, STAT_SIZE - 1, file) : 0] = '\0';
	const char *at = strrchr(line, ')');
	for (unsigned field = STAT_NAME; at && field < wanted; field++)
		at = strchr(at + 1, ' ');
	return at ? at + 1 : NULL;
}

/* `otherwise` is the result if the thread is gone. */
static uint64_t stat_number(uint32_t tid, enum stat_field wanted, uint64_t otherwise)
{
	char line[STAT_SIZE];
	const char *field = find_stat_field(tid, wanted, line);
	return field ? strtoull(field, NULL, 10) : otherwise;
}

static uint64_t time_of_ticks(uint64_t ticks)
{
	return ticks * (SECOND / sysconf(_SC_CLK_TCK));
}

bool procfs_is_runnable(uint32_t tid)
{
	char line[STAT_SIZE];
	const char *state = find_stat_field(tid, STAT_STATE, line);
	return state && *state == 'R';
}

bool procfs_is_exiting(uint32_t tid)
{
	return stat_number(tid, STAT_FLAGS, PF_EXITING) & PF_EXITING;
}

bool procfs_is_kernel_thread(uint32_t tid)
{
	return stat_number(tid, STAT_FLAGS, 0) & PF_KTHREAD;
}

bool procfs_is_fork_without_exec(uint32_t pid)
{
	return stat_number(pid, STAT_FLAGS, 0) & PF_FORKNOEXEC;
}

bool procfs_exit_status(uint32_t pid, uint32_t *status)
{
	/* The field reads 0 also for a process that runs, or that is another user's. */
	uint32_t code = stat_number(pid, STAT_EXIT_CODE, 0);
	if (code)
		*status = code;
	return code;
}

uint32_t procfs_parent(uint32_t pid)
{
	return stat_number(pid, STAT_PARENT, 0);
}

uint64_t procfs_code_start(uint32_t tid)
{
	return stat_number(tid, STAT_CODE_START, 0);
}

uint64_t procfs_stack_start(uint32_t tid)
{
	return stat_number(tid, STAT_STACK_START, 0);
}

uint64_t procfs_room_for_arguments(uint32_t tid)
{
	uint64_t start = stat_number(tid, STAT_ARGUMENTS_START, 0);
	uint64_t end = stat_number(tid, STAT_ARGUMENTS_END, 0);
	return start && end > start ? end - start : 0;
}

uint64_t procfs_children_time(uint32_t pid)
{
	return time_of_ticks(stat_number(pid, STAT_CHILDREN_USER_TICKS, 0) +
			     stat_number(pid, STAT_CHILDREN_SYSTEM_TICKS, 0));
}

uint64_t procfs_start_wall_time(uint32_t tid)
{
	uint64_t ticks = stat_number(tid, STAT_START_TICKS, UINT64_MAX);
	if (ticks == UINT64_MAX)
		return 0;
	return clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME) + time_of_ticks(ticks);
}

void procfs_read_name(uint32_t tid, char *name, size_t size)
{
	FILE *file AUTO_FCLOSE = procfs_open(tid, "comm");
	/* Only the last newline is the file's own. */
	size_t length = file ? fread(name, 1, size, file) : 0;
	name[length ? length - 1 : 0] = '\0';
}

void procfs_read_arguments(uint32_t tid, struct buffer *arguments)
{
	FILE *file AUTO_FCLOSE = procfs_open(tid, "cmdline");
	char bytes[4096];
	size_t size = file ? fread(bytes, 1, sizeof(bytes) - 1, file) : 0;
	/* A server that rewrites its title pads it. */
	while (size && (!bytes[size - 1] || bytes[size - 1] == ' '))
		size--;
	bytes[size] = '\0';
	buffer_put(arguments, bytes, size ? size + 1 : 0);
}

void procfs_read_program_name(uint32_t tid, char *name, size_t size)
{
	char path[PATH_MAX] = "";
	if (readlink(path_printf("/proc/%u/exe", tid).text, path, sizeof(path) - 1) < 0)
		path[0] = '\0';
	const char *file = basename(path);
	const char *end = strstr(file, DELETED_SUFFIX) ?: file + strlen(file);
	snprintf(name, size, "%.*s", (int)(end - file), file);
}
