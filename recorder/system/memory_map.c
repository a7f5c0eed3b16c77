#include "recorder/system/memory_map.h"

#include <errno.h>
#include <string.h>

#include "common/starts_with.h"
#include "recorder/system/procfs.h"
#include "recorder/system/procfs_maps.h"

void memory_map_deinit(memory_map *map)
{
	VECTOR_FOR_EACH(area, map)
		free(area->name);
	vector_deinit(map);
}

static enum area_kind kind_by_name(const char *name, bool is_shared)
{
	static const char *const shared_memory[] = { "/dev/zero", "/dev/shm/", "/SYSV",
						     "/memfd:", "[anon_shmem:" };

	for (size_t index = 0; is_shared && index < ARRAY_LENGTH(shared_memory); index++) {
		if (starts_with(name, shared_memory[index]))
			return AREA_SHARED_MEMORY;
	}
	if (!*name || starts_with(name, "[anon:") || strcmp(name, "/dev/zero") == 0)
		return AREA_ANONYMOUS;
	if (strcmp(name, "[heap]") == 0)
		return AREA_BREAK;
	return strcmp(name, "[stack]") == 0 ? AREA_MAIN_STACK : AREA_FILE;
}

static struct error *begin_area(memory_map *map, char *line)
{
	struct code_region region;
	const char *permissions = procfs_parse_mapping(line, &region);
	if (!permissions)
		return NULL;
	TRY(VECTOR_RESERVE(map, map->count + 1));
	struct area area = {
		.start = region.start,
		.end = region.start + region.size,
		.file_offset = region.file_offset,
		.inode = region.inode,
		.name = strdup(region.path),
		.kind = kind_by_name(region.path, permissions[3] == 's'),
		.is_readable = permissions[0] == 'r',
		.is_writable = permissions[1] == 'w',
		.is_executable = permissions[2] == 'x',
		.is_shared = permissions[3] == 's',
		.is_reels = starts_with(region.path, "/memfd:reel-"),
	};
	TRY_MEMORY(area.name);
	map->items[map->count++] = area;
	return NULL;
}

static uint64_t number_after(const char *line, const char *key)
{
	return starts_with(line, key) ? strtoull(line + strlen(key), NULL, 10) : 0;
}

static void add_detail(struct area *area, const char *line)
{
	area->resident_kib += number_after(line, "Rss:");
	area->proportional_kib += number_after(line, "Pss:");
	area->anonymous_kib += number_after(line, "Anonymous:");
	area->uncounted_kib += number_after(line, "Swap:") + number_after(line, "Shared_Hugetlb:") +
			       number_after(line, "Private_Hugetlb:");
	area->is_unreserved |= starts_with(line, "VmFlags:") && strstr(line, " nr");
}

struct error *memory_map_parse(FILE *file, memory_map *map)
{
	char *line AUTO_FREE = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
		/* Addresses are in lower case, and every key starts with a capital. */
		if (*line < 'A' || *line > 'Z')
			TRY(begin_area(map, line));
		else if (map->count)
			add_detail(&map->items[map->count - 1], line);
	}
	if (!feof(file))
		memory_map_deinit(map);
	return NULL;
}

struct error *memory_map_read(uint32_t tid, const char *name, memory_map *map)
{
	memory_map_deinit(map);
	FILE *file AUTO_FCLOSE = procfs_open(tid, name);
	if (!file && errno != ENOENT)
		return error_from_errno(errno, "its mappings cannot be read");
	if (file)
		TRY(memory_map_parse(file, map));
	return map->count ? NULL : error_of_kind(ESRCH, "it has ended");
}

static int compare_with_area(const void *key, const void *item)
{
	uint64_t address = *(const uint64_t *)key;
	const struct area *area = item;
	return address < area->start ? -1 : address >= area->end;
}

const struct area *memory_map_find(const memory_map *map, uint64_t address)
{
	return map->count ? bsearch(&address, map->items, map->count, sizeof(*map->items),
				    compare_with_area)
			  : NULL;
}
