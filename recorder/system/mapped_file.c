#include "recorder/system/mapped_file.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "common/clock.h"
#include "common/starts_with.h"
#include "recorder/system/path_text.h"
#include "recorder/system/plain_file.h"
#include "recorder/system/procfs.h"

#define ESCAPED_NEWLINE "\\012"

/*
 * The inode number that the kernel gives for a mapping of this file. On overlayfs, older kernels
 * give that of the file in its layer, which stat hides after a copy-up and under xino. Mapping the
 * file here gets the same answer as the target did, on any kernel.
 */
static uint64_t inode_when_mapped(int descriptor, const struct stat *file)
{
	struct statfs system;
	if (fstatfs(descriptor, &system) != 0 || system.f_type != OVERLAYFS_SUPER_MAGIC)
		return file->st_ino;
	void *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, descriptor, 0);
	if (page == MAP_FAILED)
		return file->st_ino;
	uint64_t inode = procfs_own_mapping_inode(page);
	munmap(page, 1);
	return inode ?: file->st_ino;
}

static int open_if_same(const char *path, const struct code_region *region, uint64_t mapped_at)
{
	struct stat file;
	int descriptor AUTO_CLOSE = open_plain_file(path, 0, &file);
	if (descriptor < 0 ||
	    region->inode != (region->inode_is_from_stat ? file.st_ino
							 : inode_when_mapped(descriptor, &file)))
		return -1;
	/* Inode numbers come round again, and a file can be rewritten in place. */
	bool is_newer = MIN(nanoseconds_of(file.st_mtim), nanoseconds_of(file.st_ctim)) > mapped_at;
	return is_newer ? -1 : take_descriptor(&descriptor);
}

static struct path_text from_root_of(uint32_t tid, const char *path)
{
	return path_printf("/proc/%u/root%s", tid, path);
}

/* Tries the path from the process's root, and from the recorder's in case the process has gone. */
static int open_by_path(uint32_t tid, const char *path, const struct code_region *region,
			uint64_t mapped_at)
{
	int descriptor = open_if_same(from_root_of(tid, path).text, region, mapped_at);
	return descriptor < 0 ? open_if_same(path, region, mapped_at) : descriptor;
}

/* Gives the path as mapped_file_path does, and returns whether the file was deleted from there. */
static bool read_path(uint32_t tid, const struct code_region *region, char path[PATH_MAX])
{
	const char *given = region->path;
	size_t length = strlen(given);
	bool deleted = length > strlen(DELETED_SUFFIX) &&
		       strcmp(given + length - strlen(DELETED_SUFFIX), DELETED_SUFFIX) == 0;
	bool escaped = strstr(given, ESCAPED_NEWLINE);
	int literal AUTO_CLOSE = given[0] == '/' && (deleted || escaped)
					 ? open_by_path(tid, given, region, UINT64_MAX)
					 : -1;
	if (literal >= 0)
		deleted = escaped = false;

	const char *end = given + length - (deleted ? strlen(DELETED_SUFFIX) : 0);
	size_t size = 0;
	while (given < end && size < PATH_MAX - 1) {
		bool is_newline = escaped && starts_with(given, ESCAPED_NEWLINE);
		path[size++] = (char)(is_newline ? '\n' : *given);
		given += is_newline ? strlen(ESCAPED_NEWLINE) : 1;
	}
	path[size] = '\0';
	return deleted;
}

void mapped_file_path(uint32_t tid, const struct code_region *region, char path[PATH_MAX])
{
	read_path(tid, region, path);
}

int mapped_file_open(uint32_t tid, const struct code_region *region, uint64_t mapped_at)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, region->start,
		 region->start + region->size);
	int descriptor = open_if_same(path, region, UINT64_MAX); /* it is mapped right now */
	if (descriptor < 0 && !read_path(tid, region, path))
		descriptor = open_by_path(tid, path, region, mapped_at);
	if (descriptor >= 0)
		return descriptor;
	snprintf(path, sizeof(path), "/proc/%u/exe", tid);
	return open_if_same(path, region, mapped_at);
}

int mapped_file_open_copy(uint32_t tid, const struct code_region *region)
{
	char path[PATH_MAX];
	if (read_path(tid, region, path))
		return -1;
	struct stat file;
	int descriptor AUTO_CLOSE = open_plain_file(from_root_of(tid, path).text, 0, &file);
	/* For stat, a copy keeps the inode number of its original. */
	bool is_copy = descriptor >= 0 && file.st_ino == region->inode &&
		       nanoseconds_of(file.st_mtim) <= procfs_start_wall_time(tid);
	return is_copy ? take_descriptor(&descriptor) : -1;
}
