#include "recorder/stacks/jit_map.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "common/units.h"
#include "recorder/system/clock.h"
#include "recorder/system/path_text.h"
#include "recorder/system/procfs.h"

/* An unknown address has the file read at once, and any other this often, in case it was reused. */
#define READ_INTERVAL (2 * MILLISECOND)
#define OPEN_INTERVAL (100 * MILLISECOND)

void jit_map_deinit(struct jit_map *map)
{
	if (map->file)
		fclose(map->file);
	VECTOR_FOR_EACH(function, &map->functions)
		free(function->name);
	vector_deinit(&map->functions);
}

/*
 * The JIT names the file by its pid as it sees it, in its own /tmp. Anyone can write there, so
 * only a plain file counts, which the process's user or root owns and which is not left over.
 */
static FILE *open_map(uint32_t tid)
{
	uint64_t own_pid;
	uint64_t uid;
	if (!procfs_status_number(tid, "NStgid", &own_pid) ||
	    !procfs_status_number(tid, "Uid", &uid))
		return NULL;
	struct path_text path = path_printf("/proc/%u/root/tmp/perf-%" PRIu64 ".map", tid, own_pid);
	struct stat file;
	int descriptor AUTO_CLOSE = open_plain_file(path.text, O_NOFOLLOW, &file);
	if (descriptor < 0 || (file.st_uid != 0 && file.st_uid != uid) ||
	    (uint64_t)file.st_mtime + 1 < procfs_start_wall_time(tid) / SECOND)
		return NULL;
	FILE *opened = fdopen(descriptor, "r");
	if (opened)
		take_descriptor(&descriptor);
	return opened;
}

/* The index of the first function that ends above the address. */
static size_t first_ending_above(const struct jit_map *map, uint64_t address)
{
	size_t low = 0;
	for (size_t high = map->functions.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		const struct jit_function *function = &map->functions.items[middle];
		if (function->start + function->size <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* "START SIZE NAME", in hexadecimal. A later line replaces the functions that it overlaps. */
static struct error *add_line(struct jit_map *map, const char *line)
{
	char *at;
	struct jit_function added = { .start = strtoull(line, &at, 16) };
	added.size = strtoull(at, &at, 16);
	if (*at != ' ' || added.start + added.size <= added.start)
		return NULL;
	TRY(VECTOR_RESERVE(&map->functions, map->functions.count + 1));
	added.name = strndup(at + 1, strcspn(at + 1, "\r\n"));
	TRY_MEMORY(added.name);

	struct jit_function *functions = map->functions.items;
	size_t first = first_ending_above(map, added.start);
	size_t after = first;
	for (; after < map->functions.count && functions[after].start < added.start + added.size;
	     after++)
		free(functions[after].name);
	memmove(&functions[first + 1], &functions[after],
		(map->functions.count - after) * sizeof(*functions));
	map->functions.count += first + 1 - after;
	functions[first] = added;
	return NULL;
}

static struct error *read_new_lines(struct jit_map *map)
{
	char line[4096];
	clearerr(map->file);
	for (long start = ftell(map->file); fgets(line, sizeof(line), map->file);
	     start = ftell(map->file)) {
		if (feof(map->file)) {
			fseek(map->file, start, SEEK_SET); /* it is still being written */
			break;
		}
		TRY(add_line(map, line));
	}
	return NULL;
}

static const struct jit_function *look_up(const struct jit_map *map, uint64_t address)
{
	size_t index = first_ending_above(map, address);
	return index < map->functions.count && map->functions.items[index].start <= address
		       ? &map->functions.items[index]
		       : NULL;
}

struct error *jit_map_find(struct jit_map *map, uint32_t tid, uint64_t address,
			   const struct jit_function **function)
{
	uint64_t now = clock_now();
	if (!map->file && now >= map->next_attempt) {
		map->file = open_map(tid);
		map->next_attempt = now + OPEN_INTERVAL;
	}
	if (map->file && (now >= map->next_read || !look_up(map, address))) {
		TRY(read_new_lines(map));
		map->next_read = now + READ_INTERVAL;
	}
	*function = look_up(map, address);
	return NULL;
}
