#include "recorder/pipeline/retention.h"

#include <errno.h>
#include <sys/statvfs.h>

#include "common/units.h"
#include "recorder/pipeline/pending.h"
#include "recorder/system/messages.h"

#define MOST_SPARED_BYTES GIB

enum { MOST_SPARED_FILES = 1000 };

/* What is left to give out, on the way from the newest file to the oldest. */
struct allowance {
	uint64_t places;
	uint64_t spared_files;
	uint64_t spared_bytes;
};

/* Spared files take no more than is still free, so they cannot fill the disk. */
static uint64_t bytes_to_spare(int folder)
{
	struct statvfs disk;
	return fstatvfs(folder, &disk) == 0 ? MIN(MOST_SPARED_BYTES, disk.f_bavail * disk.f_frsize)
					    : MOST_SPARED_BYTES;
}

/* Returns whether the trace is one too many. A file that is none takes no place, and stays. */
static bool is_surplus(struct allowance *left, int folder, const char *name, uint64_t *size)
{
	struct stored_trace trace CLEANUP(stored_trace_close) = stored_trace_open(folder, name);
	if (trace.descriptor < 0)
		return false;
	*size = trace.status.st_size;
	bool has_place = left->places;
	left->places -= has_place;
	return !has_place;
}

static bool spare(struct retention *retention, struct allowance *left, uint64_t size)
{
	if (!left->spared_files || size > left->spared_bytes)
		return false;
	left->spared_files--;
	left->spared_bytes -= size;
	if (!retention->has_warned)
		say("warning: more files than --retain allows are kept until --on-file succeeds on "
		    "them");
	retention->has_warned = true;
	return true;
}

static void delete_file(int folder, const char *name)
{
	if (unlinkat(folder, name, 0) != 0 && errno != ENOENT)
		say_error(error_from_errno(errno, "warning: --retain cannot delete %s", name));
}

static struct error *delete_old_files(const struct series *series, struct allowance *left)
{
	uint64_t size;
	struct path_text final = path_printf("%s" OLD_SUFFIX, series->name);
	if (is_surplus(left, series->folder, final.text, &size))
		delete_file(series->folder, final.text);
	numbered_files files CLEANUP(numbered_files_deinit) = { 0 };
	TRY(series_list(series, OLD_SUFFIX, &files));
	for (size_t index = files.count; index--;) {
		if (is_surplus(left, series->folder, files.items[index].path, &size))
			delete_file(series->folder, files.items[index].path);
	}
	return NULL;
}

struct error *retention_apply(struct retention *retention, const struct series *series,
			      struct map *pending)
{
	struct allowance left = { retention->count, MOST_SPARED_FILES,
				  bytes_to_spare(series->folder) };
	numbered_files files CLEANUP(numbered_files_deinit) = { 0 };
	TRY(series_list(series, "", &files));
	for (size_t index = files.count; index--;) {
		const struct numbered_file *file = &files.items[index];
		uint64_t size;
		if (file->number > retention->last_finished ||
		    !is_surplus(&left, series->folder, file->path, &size) ||
		    file->number == retention->in_use ||
		    (map_find(pending, file->number) && spare(retention, &left, size)))
			continue;
		if (pending_clear(series, file->number) || map_find(pending, file->number))
			say("warning: --retain deletes %s, although --on-file has not succeeded on "
			    "it",
			    series_path(series, file->number).text);
		delete_file(series->folder, file->path);
		map_remove(pending, file->number);
	}
	return delete_old_files(series, &left);
}
