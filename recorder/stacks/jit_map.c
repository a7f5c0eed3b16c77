#include "recorder/stacks/jit_map.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <search.h>
#include <string.h>
#include <sys/syscall.h>

#include "common/hash.h"
#include "common/units.h"
#include "recorder/system/clock.h"
#include "recorder/system/path_text.h"
#include "recorder/system/plain_file.h"
#include "recorder/system/procfs.h"

enum { FORMER_KEPT = 256, END_SIZE = 256, LONGEST_LINE = 4096 };

static void function_destroy(void *function)
{
	free(((struct jit_function *)function)->name);
	free(function);
}
DEFINE_AUTO(struct jit_function, function_destroy)

void jit_map_deinit(struct jit_map *map)
{
	if (map->is_located)
		close(map->folder);
	if (map->file)
		fclose(map->file);
	tdestroy(map->functions, function_destroy);
	VECTOR_FOR_EACH(former, &map->former)
		free(former->function.name);
	vector_deinit(&map->former);
}

/* If a container's /tmp is a link, it must not lead to the maps of the recorder's own. */
static int open_folder(uint32_t tid)
{
	int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
	int root AUTO_CLOSE = open(path_printf("/proc/%u/root", tid).text, flags);
	if (root < 0)
		return -1;
	int folder = openat(root, "tmp", flags | O_NOFOLLOW);
	struct open_how how = { .flags = flags, .resolve = RESOLVE_IN_ROOT };
	return folder >= 0 ? folder : (int)syscall(__NR_openat2, root, "tmp", &how, sizeof(how));
}

/* The JIT names the file by its pid as it sees it. */
void jit_map_locate(struct jit_map *map, uint32_t tid)
{
	if (map->is_located || !procfs_status_number(tid, "NStgid", &map->own_pid) ||
	    !procfs_status_number(tid, "Uid", &map->uid))
		return;
	map->folder = open_folder(tid);
	map->is_located = map->folder >= 0;
}

/* Functions that overlap count as equal. */
static int compare_functions(const void *left_function, const void *right_function)
{
	const struct jit_function *left = left_function;
	const struct jit_function *right = right_function;
	if (left->start < right->start)
		return -(right->start - left->start >= left->size);
	return left->start - right->start >= right->size;
}

static struct jit_function *find_overlap(const struct jit_map *map, const struct jit_function *with)
{
	struct jit_function **node = tfind(with, &map->functions, compare_functions);
	return node ? *node : NULL;
}

struct jit_function *jit_map_find(const struct jit_map *map, uint64_t address)
{
	return find_overlap(map, &(struct jit_function){ .start = address, .size = 1 });
}

const struct former_function *jit_map_find_former(const struct jit_map *map, uint64_t address,
						  uint64_t time)
{
	size_t kept = time < map->last_replacement ? MIN(map->former_count, FORMER_KEPT) : 0;
	for (size_t index = map->former_count - kept; index < map->former_count; index++) {
		const struct former_function *former = &map->former.items[index % FORMER_KEPT];
		if (address - former->function.start < former->function.size &&
		    time < former->replaced_by)
			return former;
	}
	return NULL;
}

/* Events are named a little after they happen, so some may still be the replaced function's. */
static void keep_as_former(struct jit_map *map, struct jit_function *function)
{
	struct former_function *former = &map->former.items[map->former_count++ % FORMER_KEPT];
	free(former->function.name);
	*former = (struct former_function){ *function, map->looked_at, map->written_at };
	function->name = NULL;
	map->last_replacement = map->written_at;
}

/* "START SIZE NAME", in hexadecimal. A later line replaces the functions that it overlaps. */
static struct error *add_line(struct jit_map *map, const char *line)
{
	char *at;
	uint64_t start = strtoull(line, &at, 16);
	uint64_t size = strtoull(at, &at, 16);
	if (*at != ' ' || start + size <= start)
		return NULL;
	struct jit_function *added AUTO(function_destroy) = NULL;
	TRY_ALLOCATE(added, 1);
	*added = (struct jit_function){ start, size,
					.name = strndup(at + 1, strcspn(at + 1, "\r\n")) };
	TRY_MEMORY(added->name);

	for (struct jit_function *old; (old = find_overlap(map, added));) {
		if (strcmp(old->name, added->name) != 0)
			keep_as_former(map, old);
		tdelete(old, &map->functions, compare_functions);
		function_destroy(old);
	}
	TRY_MEMORY(tsearch(added, &map->functions, compare_functions));
	added = NULL;
	return NULL;
}

/* A line without its end is still being written. One that is too long is cut. */
static struct error *read_new_lines(struct jit_map *map)
{
	char line[LONGEST_LINE];
	size_t length = 0;
	fflush(map->file);
	if (fseeko(map->file, map->read_size, SEEK_SET) != 0)
		return NULL;
	for (off_t size = map->read_size + 1; size <= map->status.st_size; size++) {
		int byte = getc_unlocked(map->file);
		if (byte == EOF || !byte)
			break;
		if (length < sizeof(line) - 1)
			line[length++] = (char)byte;
		if (byte != '\n')
			continue;
		line[length] = 0;
		length = 0;
		map->read_size = size;
		TRY(add_line(map, line));
	}
	return NULL;
}

static uint64_t hash_ends(const struct jit_map *map)
{
	char ends[2][END_SIZE] = { 0 };
	off_t size = MIN(map->read_size, END_SIZE);
	if (pread(fileno(map->file), ends[0], size, 0) != size ||
	    pread(fileno(map->file), ends[1], size, map->read_size - size) != size)
		return 0;
	return hash_bytes(ends, sizeof(ends));
}

static struct error *read_anew(struct jit_map *map)
{
	void *old = TAKE(map->functions);
	map->is_snapshot |= old != NULL;
	map->read_size = 0;
	struct error *error = read_new_lines(map);
	while (old) {
		struct jit_function *function = *(struct jit_function **)old;
		const struct jit_function *successor = jit_map_find(map, function->start);
		if (!function->is_gone &&
		    (!successor || strcmp(successor->name, function->name) != 0))
			keep_as_former(map, function);
		tdelete(function, &old, compare_functions);
		function_destroy(function);
	}
	return error;
}

/*
 * Anyone can write in /tmp, so only a plain file counts that the process's user or root owns. One
 * that has been removed is still read, as the JIT may have it open.
 */
static bool open_if_new(struct jit_map *map)
{
	struct path_text name = path_printf("perf-%" PRIu64 ".map", map->own_pid);
	struct stat status;
	if (fstatat(map->folder, name.text, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
	    (map->file && status.st_ino == map->status.st_ino))
		return false;
	int descriptor AUTO_CLOSE =
		open_plain_file(path_printf("/proc/self/fd/%d/%s", map->folder, name.text).text,
				O_NOFOLLOW, &status);
	if (descriptor < 0 || (status.st_uid != 0 && status.st_uid != map->uid))
		return false;
	FILE *file = fdopen(descriptor, "r");
	if (!file)
		return false;
	take_descriptor(&descriptor);
	if (map->file)
		fclose(map->file);
	map->file = file;
	return true;
}

/* A file's time is cut to a tick of the kernel, and on some file systems to a second. */
static bool is_of_process(const struct jit_map *map, const struct stat *status, uint64_t *time)
{
	struct timespec tick;
	clock_getres(CLOCK_REALTIME_COARSE, &tick);
	uint64_t margin = status->st_mtim.tv_nsec ? 2 * (uint64_t)tick.tv_nsec : SECOND;
	*time = clock_at_wall_time(nanoseconds_of(status->st_mtim));
	return *time + margin >= map->not_before && *time <= map->not_after;
}

struct error *jit_map_update(struct jit_map *map, bool *has_changed)
{
	*has_changed = false;
	uint64_t now = clock_now();
	bool is_new = map->is_located && open_if_new(map);
	struct stat status;
	if (!map->file || fstat(fileno(map->file), &status) != 0)
		return NULL;
	if (!is_new && status.st_size == map->status.st_size &&
	    memcmp(&status.st_mtim, &map->status.st_mtim, sizeof(status.st_mtim)) == 0) {
		map->looked_at = now;
		return NULL;
	}
	/* An append changes the time a moment before the size. */
	bool has_grown = !is_new && !map->is_snapshot && status.st_size >= map->status.st_size &&
			 hash_ends(map) == map->ends_hash;
	map->status = status;
	uint64_t written_at;
	if (is_of_process(map, &status, &written_at)) {
		TRY(VECTOR_EXTEND(&map->former, FORMER_KEPT));
		map->written_at = written_at;
		*has_changed = true;
		TRY(has_grown ? read_new_lines(map) : read_anew(map));
	} else {
		/* The process may yet append to what an earlier one has left. */
		map->read_size = status.st_size;
	}
	map->ends_hash = hash_ends(map);
	map->looked_at = now;
	return NULL;
}
