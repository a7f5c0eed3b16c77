#include "recorder/system/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "common/clock.h"
#include "common/elf_file.h"
#include "common/starts_with.h"
#include "recorder/system/path_text.h"

static FILE *open_entry(uint32_t tid, const char *name)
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

/* "START-END PERMISSIONS OFFSET DEVICE INODE PATH" */
const char *procfs_parse_mapping(char *line, struct code_region *region)
{
	char *at;
	region->start = strtoull(line, &at, 16);
	if (*at != '-')
		return NULL;
	region->size = strtoull(at + 1, &at, 16) - region->start;
	if (strlen(at) < sizeof(" r-xp"))
		return NULL;
	const char *permissions = at + 1;
	region->file_offset = strtoull(at + strlen(" r-xp"), &at, 16);
	region->inode_is_from_stat = starts_with(at, " 0:0 ");
	at = strchrnul(at + (*at != '\0'), ' ');
	region->inode = strtoull(at, &at, 10);
	at[strcspn(at, "\n")] = '\0';
	region->path = at + strspn(at, " ");
	return permissions;
}

bool procfs_parse_code_region(char *line, struct code_region *region)
{
	const char *permissions = procfs_parse_mapping(line, region);
	return permissions && permissions[2] == 'x';
}

uint64_t procfs_own_mapping_inode(const void *address)
{
	FILE *maps AUTO_FCLOSE = open_entry(getpid(), "maps");
	char *line AUTO_FREE = NULL;
	struct code_region region;
	for (size_t capacity = 0; maps && getline(&line, &capacity, maps) > 0;) {
		if (procfs_parse_mapping(line, &region) &&
		    (uintptr_t)address - region.start < region.size)
			return region.inode;
	}
	return 0;
}

bool procfs_maps_file(uint32_t tid, const char *prefix, uint64_t inode)
{
	FILE *maps AUTO_FCLOSE = open_entry(tid, "maps");
	char *line AUTO_FREE = NULL;
	struct code_region region;
	for (size_t capacity = 0; maps && getline(&line, &capacity, maps) > 0;) {
		if (procfs_parse_mapping(line, &region) && (!inode || region.inode == inode) &&
		    starts_with(region.path, prefix))
			return true;
	}
	return false;
}

uint64_t procfs_find_gap(uint32_t tid, uint64_t near, uint64_t size, uint64_t reach)
{
	FILE *maps AUTO_FCLOSE = open_entry(tid, "maps");
	char *line AUTO_FREE = NULL;
	struct code_region region;
	uint64_t below = 0;
	uint64_t start = 1 << 20;
	bool may_grow = false;
	for (size_t capacity = 0; maps && getline(&line, &capacity, maps) > 0;) {
		if (!procfs_parse_mapping(line, &region))
			continue;
		bool fits = region.start >= start + size;
		if (fits && region.start <= near && near - (region.start - size) < reach)
			below = region.start - size;
		if (region.start > near && (below || (fits && !may_grow)))
			return below ?: start - near < reach ? start : 0;
		start = region.start + region.size;
		may_grow = strcmp(region.path, "[heap]") == 0;
	}
	return below;
}

struct error *procfs_visit_code(uint32_t tid, code_region_visitor *visit, void *context)
{
	FILE *maps AUTO_FCLOSE = open_entry(tid, "maps");
	if (!maps)
		return error_from_errno(errno, "cannot read /proc/%u/maps", tid);
	char *line AUTO_FREE = NULL;
	struct code_region region;
	for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
		if (procfs_parse_code_region(line, &region))
			TRY(visit(context, &region));
	}
	return NULL;
}

int open_plain_file(const char *path, int flags, struct stat *file)
{
	int place AUTO_CLOSE = open(path, O_PATH | O_CLOEXEC | flags);
	if (place < 0 || fstat(place, file) != 0 || !S_ISREG(file->st_mode))
		return -1;
	return open(path_printf("/proc/self/fd/%d", place).text, O_RDONLY | O_CLOEXEC);
}

/* Copies what follows "KEY:" in the status file. */
static bool read_status_line(uint32_t tid, const char *key, char *value, size_t size)
{
	FILE *status AUTO_FCLOSE = open_entry(tid, "status");
	char *line AUTO_FREE = NULL;
	size_t length = strlen(key);
	for (size_t capacity = 0; status && getline(&line, &capacity, status) > 0;) {
		if (strncmp(line, key, length) == 0 && line[length] == ':') {
			snprintf(value, size, "%s", line + length + 1);
			return true;
		}
	}
	return false;
}

bool procfs_status_number(uint32_t tid, const char *key, uint64_t *number)
{
	char value[400];
	if (!read_status_line(tid, key, value, sizeof(value)))
		return false;
	*number = strtoull(strrchr(value, '\t') ?: value, NULL, 10);
	return true;
}

/* Appends the ids that the folder lists. Only a main thread stays there after its exit. */
static struct error *list_ids(const char *path, uint32_t main_thread, tid_vector *ids)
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

struct error *procfs_list_descriptors(tid_vector *numbers)
{
	return list_ids("/proc/self/fd", 0, numbers);
}

struct error *procfs_list_threads(uint32_t pid, tid_vector *tids)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/task", pid);
	return list_ids(path, pid, tids);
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
	FILE *file AUTO_FCLOSE = open_entry(tid, "environ");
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
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u/exe", tid);
	int descriptor = open(path, O_RDONLY | O_CLOEXEC);
	return descriptor < 0 ? error_from_errno(errno, "cannot open %s", path)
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

/* Fields count from 1, as in proc(5). The second is a name that may hold any character. */
enum { STAT_SIZE = 1024 };

/* Returns where the field begins in `line`, or NULL. */
static const char *find_stat_field(uint32_t tid, int wanted, char line[STAT_SIZE])
{
	FILE *file AUTO_FCLOSE = open_entry(tid, "stat");
	line[file ? fread(line, 1, STAT_SIZE - 1, file) : 0] = '\0';
	const char *at = strrchr(line, ')');
	for (int field = 2; at && field < wanted; field++)
		at = strchr(at + 1, ' ');
	return at ? at + 1 : NULL;
}

static bool read_stat_field(uint32_t tid, int wanted, uint64_t *value)
{
	char line[STAT_SIZE];
	const char *field = find_stat_field(tid, wanted, line);
	*value = field ? strtoull(field, NULL, 10) : 0;
	return field;
}

bool procfs_is_runnable(uint32_t tid)
{
	enum { STATE_FIELD = 3 };

	char line[STAT_SIZE];
	const char *state = find_stat_field(tid, STATE_FIELD, line);
	return state && *state == 'R';
}

enum { FLAGS_FIELD = 9, PF_EXITING = 4, PF_KTHREAD = 0x200000 };

bool procfs_is_exiting(uint32_t tid)
{
	uint64_t flags;
	return !read_stat_field(tid, FLAGS_FIELD, &flags) || flags & PF_EXITING;
}

bool procfs_is_kernel_thread(uint32_t tid)
{
	uint64_t flags;
	return read_stat_field(tid, FLAGS_FIELD, &flags) && flags & PF_KTHREAD;
}

bool procfs_exit_status(uint32_t pid, uint32_t *status)
{
	enum { EXIT_CODE_FIELD = 52 };

	/* The field reads 0 also for a process that runs, or that is another user's. */
	uint64_t code;
	if (!read_stat_field(pid, EXIT_CODE_FIELD, &code) || !code)
		return false;
	*status = code;
	return true;
}

uint64_t procfs_code_start(uint32_t tid)
{
	enum { START_CODE_FIELD = 26 };

	uint64_t address;
	read_stat_field(tid, START_CODE_FIELD, &address);
	return address;
}

uint64_t procfs_stack_start(uint32_t tid)
{
	enum { START_STACK_FIELD = 28 };

	uint64_t start;
	read_stat_field(tid, START_STACK_FIELD, &start);
	return start;
}

uint64_t procfs_children_time(uint32_t pid)
{
	enum { USER_TICKS_FIELD = 16, SYSTEM_TICKS_FIELD };

	uint64_t user;
	uint64_t system;
	read_stat_field(pid, USER_TICKS_FIELD, &user);
	read_stat_field(pid, SYSTEM_TICKS_FIELD, &system);
	return (user + system) * (SECOND / sysconf(_SC_CLK_TCK));
}

uint64_t procfs_start_wall_time(uint32_t tid)
{
	enum { START_TICKS_FIELD = 22 };

	uint64_t ticks;
	if (!read_stat_field(tid, START_TICKS_FIELD, &ticks))
		return 0;
	return clock_read(CLOCK_REALTIME) - clock_read(CLOCK_BOOTTIME) +
	       ticks * (SECOND / sysconf(_SC_CLK_TCK));
}

void procfs_read_name(uint32_t tid, char *name, size_t size)
{
	FILE *file AUTO_FCLOSE = open_entry(tid, "comm");
	/* Only the last newline is the file's own. */
	size_t length = file ? fread(name, 1, size, file) : 0;
	name[length ? length - 1 : 0] = '\0';
}

void procfs_read_arguments(uint32_t tid, struct buffer *arguments)
{
	FILE *file AUTO_FCLOSE = open_entry(tid, "cmdline");
	char bytes[4096];
	size_t size = file ? fread(bytes, 1, sizeof(bytes) - 1, file) : 0;
	/* A server that rewrites its title pads it. */
	while (size && (!bytes[size - 1] || bytes[size - 1] == ' '))
		size--;
	bytes[size] = '\0';
	buffer_put(arguments, bytes, size ? size + 1 : 0);
}

uint32_t procfs_parent(uint32_t pid)
{
	enum { PARENT_FIELD = 4 };

	uint64_t parent;
	read_stat_field(pid, PARENT_FIELD, &parent);
	return parent;
}

bool procfs_is_fork_without_exec(uint32_t pid)
{
	enum { PF_FORKNOEXEC = 0x40 };

	uint64_t flags;
	return read_stat_field(pid, FLAGS_FIELD, &flags) && flags & PF_FORKNOEXEC;
}

uint64_t procfs_room_for_arguments(uint32_t tid)
{
	enum { START_FIELD = 48, END_FIELD = 49 };

	uint64_t start;
	uint64_t end;
	read_stat_field(tid, START_FIELD, &start);
	read_stat_field(tid, END_FIELD, &end);
	return start && end > start ? end - start : 0;
}

void procfs_read_program_name(uint32_t tid, char *name, size_t size)
{
	char path[PATH_MAX] = "";
	if (readlink(path_printf("/proc/%u/exe", tid).text, path, sizeof(path) - 1) < 0)
		path[0] = '\0';
	const char *file = basename(path);
	const char *end = strstr(file, " (deleted)") ?: file + strlen(file);
	snprintf(name, size, "%.*s", (int)(end - file), file);
}
