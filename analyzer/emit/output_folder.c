#include "analyzer/emit/output_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "common/sudo.h"

/* Opens a folder in `parent`, and makes it first if need be. Returns -1 with errno set if not. */
static int enter(int parent, const char *name, bool is_private)
{
	bool is_new = mkdirat(parent, name, is_private ? 0700 : 0777) == 0;
	if (!is_new && errno != EEXIST)
		return -1;
	int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (folder >= 0 && is_new && is_private)
		give_to_sudo_caller(folder);
	return folder;
}

struct error *output_folder_init(struct output_folder *folder, const struct output *output)
{
	size_t length = strlen(output->name);
	while (length > 1 && output->name[length - 1] == '/')
		length--;
	char *path AUTO_FREE = strndup(output->name, length);
	TRY_MEMORY(path);
	struct resolved_path resolved CLEANUP(resolved_path_deinit);
	TRY(output_resolve(&resolved, path));
	int descriptor = enter(resolved.folder, resolved.name, output->is_private);
	if (descriptor < 0)
		return error_from_errno(errno, "cannot write into %s", output->name);
	*folder = (struct output_folder){ output->name, descriptor, output->is_private };
	return NULL;
}

void output_folder_deinit(struct output_folder *folder)
{
	if (folder->name)
		close(folder->descriptor);
}

struct error *output_folder_add(const struct output_folder *folder, struct output *file)
{
	*file = (struct output){ .name = folder->name };
	errno = output_file_init_temporary(&file->replacement, folder->descriptor, "", "");
	if (errno || !(file->file = fdopen(file->replacement.descriptor, "w")))
		return error_from_errno(errno, "cannot write into %s", folder->name);
	int descriptor = take_descriptor(&file->replacement.descriptor);
	if (folder->is_private) {
		give_to_sudo_caller(descriptor);
	} else {
		mode_t mask = umask(0);
		umask(mask);
		fchmod(descriptor, 0666 & ~mask);
	}
	return NULL;
}

struct error *output_folder_sync(struct output *file)
{
	if (fflush(file->file) != 0 || ferror(file->file) || fsync(fileno(file->file)) != 0)
		return error_from_errno(errno, "cannot write into %s", file->name);
	return NULL;
}

/* Returns 0 or an errno value. */
static int move_below(const struct output_folder *folder, const char *temporary, int parent,
		      char *path)
{
	const char *name = strsep(&path, "/");
	if (!path)
		return renameat(folder->descriptor, temporary, parent, name) == 0 ? 0 : errno;
	int inner AUTO_CLOSE = enter(parent, name, folder->is_private);
	return inner < 0 ? errno : move_below(folder, temporary, inner, path);
}

struct error *output_folder_publish(const struct output_folder *folder, struct output *file,
				    const char *path)
{
	char *steps AUTO_FREE = strdup(path);
	TRY_MEMORY(steps);
	int number =
		move_below(folder, file->replacement.temporary_name, folder->descriptor, steps);
	if (number)
		return error_from_errno(number, "cannot write %s/%s", folder->name, path);
	free(TAKE(file->replacement.temporary_name));
	return NULL;
}
