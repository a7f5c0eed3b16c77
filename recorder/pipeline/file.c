#include "recorder/pipeline/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "recorder/system/messages.h"
#include "recorder/system/signals.h"
#include "recorder/system/user.h"

enum { MAX_LINKS = 40 };

static bool is_trusted(uid_t owner)
{
	uid_t caller;
	gid_t group;
	return owner == 0 || owner == geteuid() ||
	       (find_sudo_caller(&caller, &group) && owner == caller);
}

/* Where a path leads: a folder, and an entry in it that is no symlink or does not exist. */
struct place {
	int folder;
	char name[NAME_MAX + 1];
	int entry; /* O_PATH, or -1 */
	struct stat status;
	bool through_kernel_link; /* so it has no name to be replaced under */
};

static void place_deinit(struct place *place)
{
	close_at_exit(&place->folder);
	close_at_exit(&place->entry);
}

static void replace_descriptor(int *descriptor, int replacement)
{
	int number = errno;
	close_at_exit(descriptor);
	*descriptor = replacement;
	errno = number;
}

/* Looks up the next name of `rest` in the place's folder. Returns 0 or an errno value. */
static int enter(struct place *place, const char **rest)
{
	if (**rest == '/')
		replace_descriptor(&place->folder, open("/", O_PATH | O_CLOEXEC));
	*rest += strspn(*rest, "/");
	size_t length = strcspn(*rest, "/");
	if (length > NAME_MAX)
		return ENAMETOOLONG;
	snprintf(place->name, sizeof(place->name), "%.*s", (int)(length ?: 1),
		 length ? *rest : ".");
	*rest += length;
	replace_descriptor(&place->entry,
			   openat(place->folder, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
	return place->entry < 0 || fstat(place->entry, &place->status) != 0 ? errno : 0;
}

/* The links in /proc, such as /proc/self/fd/3 for a pipe, lead on in ways that their text does not.
 */
static bool is_kernel_link(const struct place *place)
{
	struct stat proc;
	return stat("/proc/self", &proc) == 0 && proc.st_dev == place->status.st_dev;
}

/* Resolves the path one name at a time, since every symlink on the way must be a trusted user's. */
static struct error *resolve(const char *path, struct place *place)
{
	char *expanded AUTO_FREE = NULL;
	place->folder = open(".", O_PATH | O_CLOEXEC);
	const char *rest = path;
	for (int links = 0; links <= MAX_LINKS;) {
		int failure = enter(place, &rest);
		if (failure)
			return failure == ENOENT && !*rest ? NULL
							   : error_from_errno(failure, "%s", path);

		if (S_ISLNK(place->status.st_mode) && is_kernel_link(place)) {
			replace_descriptor(&place->entry,
					   openat(place->folder, place->name, O_PATH | O_CLOEXEC));
			if (fstat(place->entry, &place->status) != 0)
				return error_from_errno(errno, "%s", path);
			place->through_kernel_link = !*rest;
		} else if (S_ISLNK(place->status.st_mode)) {
			char target[PATH_MAX] = "";
			char *joined;
			if (!is_trusted(place->status.st_uid))
				return error_create("%s: '%s' is another user's symlink; choose "
						    "another path",
						    path, place->name);
			if (readlinkat(place->entry, "", target, sizeof(target) - 1) < 0 ||
			    asprintf(&joined, "%s%s", target, rest) < 0)
				return error_from_errno(errno, "%s", path);
			free(expanded);
			rest = expanded = joined;
			links++;
			continue;
		}
		if (!*rest)
			return NULL;
		replace_descriptor(&place->folder, take_descriptor(&place->entry));
		rest += strspn(rest, "/");
	}
	return error_from_errno(ELOOP, "%s", path);
}

/* The signals that would end a blocking open are blocked, so this waits by trying again. */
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

static struct error *open_stream(struct output_file *file, const struct place *place,
				 const char *path)
{
	if (S_ISFIFO(place->status.st_mode) && !is_trusted(place->status.st_uid))
		return error_create("%s: it is another user's pipe; choose another path", path);
	char reopened[32];
	snprintf(reopened, sizeof(reopened), "/proc/self/fd/%d", place->entry);
	if (S_ISFIFO(place->status.st_mode))
		return open_pipe(file, reopened, path);
	file->descriptor = open(reopened, O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC);
	return file->descriptor < 0 ? error_from_errno(errno, "%s", path) : NULL;
}

void give_to_sudo_caller(int descriptor)
{
	/* Some file systems have no owners; the trace is of use all the same. */
	uid_t uid;
	gid_t gid;
	if (find_sudo_caller(&uid, &gid) && fchown(descriptor, uid, gid) != 0)
		errno = 0;
}

/* `path` is for messages. */
static struct error *create_temporary(struct output_file *file, int folder, const char *name,
				      const char *path)
{
	uint32_t random = 0;
	char temporary[32];
	if (getrandom(&random, sizeof(random), GRND_INSECURE) < 0)
		random = getpid();
	snprintf(temporary, sizeof(temporary), ".reel-%08x", random);
	file->folder = fcntl(folder, F_DUPFD_CLOEXEC, 0);
	file->descriptor =
		openat(file->folder, temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (file->descriptor < 0)
		return error_from_errno(errno, "%s", path);
	file->temporary_name = strdup(temporary);
	file->name = strdup(name);
	if (fallocate(file->descriptor, FALLOC_FL_KEEP_SIZE, 0, 1) != 0 &&
	    (errno == ENOSPC || errno == EDQUOT))
		return error_from_errno(errno, "%s", path);
	give_to_sudo_caller(file->descriptor);
	return file->name && file->temporary_name ? NULL : error_no_memory();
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
	/* The kernel checks the permission before it finds that this is no folder. */
	return unlinkat(folder, name, AT_REMOVEDIR) == 0 || errno == ENOTDIR ? 0 : errno;
}

struct old_name {
	char text[NAME_MAX + sizeof(".old")];
};

static struct old_name old_name(const char *name)
{
	struct old_name old;
	snprintf(old.text, sizeof(old.text), "%s.old", name);
	return old;
}

struct error *check_replaceable(int folder, const char *name)
{
	int failure = try_removal(folder, name);
	if (failure)
		return error_from_errno(failure, "cannot replace %s", name);
	if (faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) != 0)
		return NULL;
	failure = try_removal(folder, old_name(name).text);
	return failure ? error_from_errno(failure, "cannot keep the existing %s as %s", name,
					  old_name(name).text)
		       : NULL;
}

static bool is_stream(const struct place *place)
{
	return place->entry >= 0 && (!S_ISREG(place->status.st_mode) || place->through_kernel_link);
}

static struct error *explain(struct error *cause)
{
	struct error *error AUTO_ERROR = cause;
	return error_create("cannot write %s%s", error_message(error),
			    error_number(error) ? "; choose another path with -o" : "");
}

struct error *output_folder_open(const char *path, int *folder, char **name)
{
	struct place place CLEANUP(place_deinit) = { .folder = -1, .entry = -1 };
	struct error *error = resolve(path, &place);
	if (error)
		return explain(error);
	if (strcmp(path, "-") == 0 || is_stream(&place))
		return error_create("--keep and --rotate write several files, so -o must name a "
				    "regular file, which %s is not",
				    path);
	*folder = take_descriptor(&place.folder);
	*name = strdup(place.name);
	return *name ? NULL : error_no_memory();
}

struct error *output_file_init_in(struct output_file *file, int folder, const char *name)
{
	*file = (struct output_file){ .descriptor = -1, .folder = -1 };
	return create_temporary(file, folder, name, name);
}

static struct error *open_path(struct output_file *file, const char *path)
{
	struct place place CLEANUP(place_deinit) = { .folder = -1, .entry = -1 };
	TRY(resolve(path, &place));
	if (is_stream(&place))
		return open_stream(file, &place, path);
	struct error *error = check_replaceable(place.folder, place.name);
	return error ? error_wrap(error, "%s", path)
		     : create_temporary(file, place.folder, place.name, path);
}

struct error *output_file_init(struct output_file *file, const char *path)
{
	*file = (struct output_file){ .descriptor = -1, .folder = -1 };
	if (strcmp(path, "-") == 0) {
		file->descriptor = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
		if (file->descriptor < 0)
			return error_from_errno(errno, "cannot write to stdout");
	} else {
		struct error *error = open_path(file, path);
		if (error)
			return explain(error);
	}
	return isatty(file->descriptor)
		       ? error_create(
				 "a trace is binary and would garble the terminal: redirect it")
		       : NULL;
}

void output_file_deinit(struct output_file *file)
{
	if (file->temporary_name)
		unlinkat(file->folder, file->temporary_name, 0);
	close_at_exit(&file->descriptor);
	close_at_exit(&file->folder);
	free(file->temporary_name);
	free(file->name);
}

struct error *keep_as_old(int folder, const char *name)
{
	struct old_name old = old_name(name);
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
	if (renameat(file->folder, file->temporary_name, file->folder, file->name) != 0)
		return error_from_errno(errno, "cannot create %s", file->name);
	free(TAKE(file->temporary_name));
	return NULL;
}
