#include "analyzer/symbols/locate/folder_index.h"

#include <errno.h>
#include <fts.h>

#include "analyzer/symbols/locate/debug_file.h"
#include "analyzer/symbols/locate/worker.h"

DEFINE_AUTO(FTS, fts_close)

static struct error *add_file(const char *path, struct buffer *index)
{
	struct debug_file *file AUTO(debug_file_destroy) = NULL;
	error_destroy(debug_file_open(NULL, path, &file));
	if (!file || !debug_file_id(file)[0])
		return NULL;
	buffer_put(index, debug_file_id(file), strlen(debug_file_id(file)) + 1);
	buffer_put(index, path, strlen(path) + 1);
	return worker_send(index);
}

static int compare_names(const FTSENT **left, const FTSENT **right)
{
	return strcmp((*left)->fts_name, (*right)->fts_name);
}

static struct error *index_folder(void *folder, struct buffer *index)
{
	char *roots[] = { folder, NULL };
	FTS *tree AUTO(fts_close) =
		fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_names);
	if (!tree)
		return error_from_errno(errno, "it cannot be read");
	for (FTSENT *entry; (entry = fts_read(tree));) {
		if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
			TRY(add_file(entry->fts_path, index));
		else if (entry->fts_level == 1 && strcmp(entry->fts_name, ".build-id") == 0)
			fts_set(tree, entry, FTS_SKIP);
	}
	return NULL;
}

struct error *folder_index_build(const char *const *folders, size_t count, struct buffer *index)
{
	for (size_t at = 0; at < count; at++) {
		struct error *error = worker_run(index_folder, (void *)folders[at], index);
		if (error)
			return error_wrap(error, "not all of %s was searched", folders[at]);
	}
	return NULL;
}

/* The kernel writes _ where a file's name has -. A trace may have brackets around the name. */
static bool is_module_file(const char *file, const char *name)
{
	for (name += name[0] == '['; *name && !strchr("].", *name); name++, file++) {
		if (*file != *name && !(*file == '-' && *name == '_'))
			return false;
	}
	return strcmp(file, ".ko") == 0 || strcmp(file, ".ko.debug") == 0;
}

void folder_find_kernel_module(const char *folder, const char *name, struct buffer *paths)
{
	char *roots[] = { (char *)folder, NULL };
	FTS *tree AUTO(fts_close) =
		fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	for (FTSENT *entry; tree && (entry = fts_read(tree));) {
		if (is_module_file(entry->fts_name, name))
			buffer_put(paths, entry->fts_path, strlen(entry->fts_path) + 1);
	}
}

const char *folder_index_next(struct cursor *index, const char *build_id)
{
	while (cursor_left(index)) {
		const char *id = cursor_string(index);
		const char *path = cursor_string(index);
		if (strcmp(id, build_id) == 0)
			return path;
	}
	return NULL;
}
