#include "recorder/pipeline/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>

#include "common/resolved_path.h"
#include "common/sudo.h"
#include "recorder/system/messages.h"
#include "recorder/system/path_text.h"
#include "recorder/system/signals.h"

/*
 * Opening a pipe blocks until it has a reader, and the signals that would end that wait are
 * blocked. This therefore opens it without blocking, and tries again until a signal is pending.
 */
static struct error *open_pipe(struct output_file *file, const char *reopened, const char *path)
{
	enum { QUIET_ATTEMPTS = 50, PAUSE_MICROSECONDS = 20000 };

	for (uint64_t attempt = 0; !signals_stop_is_pending(); attempt++) {
		file->descriptor = open(reopened, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
		if (file->descriptor >= 0)
			return NULL;
		if (errno != ENXIO)
			return error_from_errno(errno, "%s", path);
		if (attempt == QUIET_ATTEMPTS)
			say("waiting for something to read the pipe %s", path);
		usleep(PAUSE_MICROSECONDS);
	}
	return error_create("%s: nothing reads that pipe, and a signal ended the wait", path);
}

static struct error *open_stream(struct output_file *file, const struct resolved_path *resolved,
				 const char *path)
{
	if (S_ISFIFO(resolved->status.st_mode) && !user_is_trusted(resolved->status.st_uid))
		return error_create("%s: it is another user's pipe; choose another path", path);
	struct path_text reopened = path_printf("/proc/self/fd/%d", resolved->entry);
	if (S_ISFIFO(resolved->status.st_mode))
		return open_pipe(file, reopened.text, path);
	file->descriptor = open(reopened.text, O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC);
	return file->descriptor < 0 ? error_from_errno(errno, "%s", path) : NULL;
}

/* Reserves a block too, so that a full disk is found now. Messages name the file as `path`. */
static struct error *create_temporary(struct output_file *file, int folder, const char *name,
				      const char *prefix, const char *path)
{
	int failure = output_file_init_temporary(file, folder, name, prefix);
	if (failure)
		return error_from_errno(failure, "%s", path);
	if (fallocate(file->descriptor, FALLOC_FL_KEEP_SIZE, 0, 1) != 0 &&
	    (errno == ENOSPC || errno == EDQUOT))
		return error_from_errno(errno, "%s", path);
	give_to_sudo_caller(file->descriptor);
	return NULL;
}

/* Returns 0, or the errno value with which renaming this name, or another to it, would fail. */
static int try_removal(int folder, const char *name)
{
	struct statx status;
	if (statx(folder, name, AT_SYMLINK_NOFOLLOW, STATX_TYPE, &status) != 0)
		return errno == ENAMETOOLONG ? errno : 0;
	if (status.stx_attributes & STATX_ATTR_MOUNT_ROOT)
		return EBUSY;
	if (S_ISDIR(status.stx_mode))
		return EISDIR;
	/*
	 * This rmdir removes nothing, but the kernel checks the permission before it finds that the
	 * name is no folder.
	 */
	return unlinkat(folder, name, AT_REMOVEDIR) == 0 || errno == ENOTDIR ? 0 : errno;
}

struct error *check_replaceable(int folder, const char *name)
{
	int failure = try_removal(folder, name);
	if (failure)
		return error_from_errno(failure, "cannot replace %s", name);
	if (faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) != 0)
		return NULL;
	struct path_text old = path_printf("%s" OLD_SUFFIX, name);
	failure = try_removal(folder, old.text);
	return failure ? error_from_errno(failure, "cannot keep the existing %s as %s", name,
					  old.text)
		       : NULL;
}

struct error *explain_output_path(struct error *cause)
{
	if (error_number(cause) == EMFILE)
		return cause;
	struct error *error AUTO_ERROR = cause;
	return error_create("cannot write %s%s", error_message(error),
			    error_number(error) ? "; choose another path with -o" : "");
}

struct error *output_file_init_in(struct output_file *file, int folder, const char *name,
				  const char *prefix)
{
	return create_temporary(file, folder, name, prefix, name);
}

static struct error *open_path(struct output_file *file, const char *path)
{
	struct resolved_path resolved CLEANUP(resolved_path_deinit);
	TRY(resolved_path_init(&resolved, path, FOLLOW_TRUSTED_LINKS));
	if (resolved_path_is_stream(&resolved))
		return open_stream(file, &resolved, path);
	struct error *error = check_replaceable(resolved.folder, resolved.name);
	return error ? error_wrap(error, "%s", path)
		     : create_temporary(file, resolved.folder, resolved.name, "", path);
}

struct error *output_file_init(struct output_file *file, const char *path)
{
	*file = OUTPUT_FILE_NONE;
	if (strcmp(path, "-") == 0) {
		file->descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
		if (file->descriptor < 0)
			return error_from_errno(errno, "cannot write to stdout");
	} else {
		struct error *error = open_path(file, path);
		if (error)
			return explain_output_path(error);
	}
	return isatty(file->descriptor)
		       ? error_create(
				 "a trace is binary and would garble the terminal: redirect it")
		       : NULL;
}

struct error *keep_as_old(int folder, const char *name)
{
	struct path_text old = path_printf("%s" OLD_SUFFIX, name);
	if (faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0 &&
	    renameat(folder, name, folder, old.text) != 0)
		return error_from_errno(errno, "cannot keep the existing %s as %s", name, old.text);
	return NULL;
}

struct error *output_file_commit(struct output_file *file)
{
	if (!file->temporary_name)
		return NULL;
	TRY(keep_as_old(file->folder, file->name));
	int failure = output_file_rename(file);
	return failure ? error_from_errno(failure, "cannot create %s", file->name) : NULL;
}
