#include "analyzer/playback/whereabouts.h"

#include <errno.h>
#include <fcntl.h>

#include "common/string_printf.h"
#include "format/stored_trace.h"

/* Returns 0 if there is no such file. */
static double change_time(const char *path)
{
	struct stat status;
	return stat(path, &status)
		       ? 0
		       : (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9;
}

/* A flight recorder leaves an earlier trace of its name in place until it ends. */
static struct error *find_parts(const char *path, char **latest)
{
	numbered_files folders CLEANUP(numbered_files_deinit) = { 0 };
	TRY(numbered_files_list_part_folders(AT_FDCWD, path, &folders));
	double latest_time = change_time(path);
	VECTOR_FOR_EACH(folder, &folders) {
		numbered_files parts CLEANUP(numbered_files_deinit) = { 0 };
		error_destroy(numbered_files_list_parts(folder->path, &parts));
		double time = parts.count ? change_time(parts.items[parts.count - 1].path) : 0;
		if (time > latest_time) {
			latest_time = time;
			free(*latest);
			*latest = TAKE(folder->path);
		}
	}
	return NULL;
}

static uint32_t recording_of(const struct numbered_file *file)
{
	struct stored_trace trace CLEANUP(stored_trace_close) =
		stored_trace_open(AT_FDCWD, file->path);
	return trace.first.recording;
}

static struct error *find_files(const char *path, struct whereabouts *found)
{
	char *start AUTO_FREE = string_printf("%.*s.", trace_stem_length(path), path);
	TRY_MEMORY(start);
	TRY(numbered_files_list(AT_FDCWD, start, TRACE_EXTENSION, &found->files));
	const struct numbered_file *files = found->files.items;
	size_t first = found->files.count;
	uint32_t latest = first ? recording_of(&files[--first]) : 0;
	while (first && recording_of(&files[first - 1]) == latest)
		first--;
	found->first_of_latest = first;
	return NULL;
}

struct error *whereabouts_find(const char *path, struct whereabouts *found)
{
	struct error *error AUTO_ERROR = find_parts(path, &found->parts) ?: find_files(path, found);
	return error && error_number(error) == ENOMEM ? TAKE(error) : NULL;
}

void whereabouts_deinit(struct whereabouts *found)
{
	free(found->parts);
	numbered_files_deinit(&found->files);
}

struct error *explain_absence(int number, const char *path)
{
	struct whereabouts found CLEANUP(whereabouts_deinit) = { 0 };
	if (number == ENOENT)
		TRY(whereabouts_find(path, &found));
	if (found.parts)
		return error_create("%s is not written yet: its flight recorder's events are in %s",
				    path, found.parts);
	if (!found.files.count)
		return error_from_errno(number, "cannot read %s", path);
	const char *last = found.files.items[found.files.count - 1].path;
	if (found.files.count == 1)
		return error_create("there is no %s, but a numbered file: give %s", path, last);
	return error_create("there is no %s, but numbered files: give the latest, %s, or all as "
			    "%s%.*s.*" TRACE_EXTENSION,
			    path, last, found.first_of_latest ? "--merge " : "",
			    trace_stem_length(path), path);
}
