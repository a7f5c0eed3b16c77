#include "recorder/system/procfs_maps.h"

#include <errno.h>
#include <string.h>

#include "common/starts_with.h"
#include "recorder/system/procfs.h"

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

struct maps {
	FILE *file; /* NULL reads as an empty one */
	char *line;
	size_t capacity;
};

static void maps_deinit(struct maps *maps)
{
	fclose_cleanup(&maps->file);
	free(maps->line);
}

/* Returns the next mapping's permissions, or NULL at the end. */
static const char *maps_next(struct maps *maps, struct code_region *region)
{
	const char *permissions = NULL;
	while (!permissions && maps->file && getline(&maps->line, &maps->capacity, maps->file) > 0)
		permissions = procfs_parse_mapping(maps->line, region);
	return permissions;
}

uint64_t procfs_own_mapping_inode(const void *address)
{
	struct maps maps CLEANUP(maps_deinit) = { .file = procfs_open(getpid(), "maps") };
	for (struct code_region region; maps_next(&maps, &region);) {
		if ((uintptr_t)address - region.start < region.size)
			return region.inode;
	}
	return 0;
}

bool procfs_maps_file(uint32_t tid, const char *prefix, uint64_t inode)
{
	struct maps maps CLEANUP(maps_deinit) = { .file = procfs_open(tid, "maps") };
	for (struct code_region region; maps_next(&maps, &region);) {
		if ((!inode || region.inode == inode) && starts_with(region.path, prefix))
			return true;
	}
	return false;
}

uint64_t procfs_find_gap(uint32_t tid, uint64_t near, uint64_t size, uint64_t reach)
{
	struct maps maps CLEANUP(maps_deinit) = { .file = procfs_open(tid, "maps") };
	uint64_t below = 0;
	uint64_t start = 1 << 20;
	bool may_grow = false;
	for (struct code_region region; maps_next(&maps, &region);) {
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
	struct maps maps CLEANUP(maps_deinit) = { .file = procfs_open(tid, "maps") };
	if (!maps.file)
		return error_from_errno(errno, "cannot read /proc/%u/maps", tid);
	struct code_region region;
	for (const char *permissions; (permissions = maps_next(&maps, &region));) {
		if (permissions[2] == 'x')
			TRY(visit(context, &region));
	}
	return NULL;
}
