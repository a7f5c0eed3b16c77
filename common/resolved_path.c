#include "common/resolved_path.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "common/sudo.h"

enum { MAX_LINKS = 40 }; /* as in the kernel */

void resolved_path_deinit(struct resolved_path *resolved)
{
	close_if_open(&resolved->folder);
	close_if_open(&resolved->entry);
}

static void replace_descriptor(int *descriptor, int replacement)
{
	int number = errno;
	close_if_open(descriptor);
	*descriptor = replacement;
	errno = number;
}

/* Looks up the next name of `rest` in the folder. Returns 0 or an errno value. */
static int enter(struct resolved_path *resolved, const char **rest)
{
	if (**rest == '/')
		replace_descriptor(&resolved->folder, open("/", O_PATH | O_CLOEXEC));
	*rest += strspn(*rest, "/");
	size_t length = strcspn(*rest, "/");
	if (length > NAME_MAX)
		return ENAMETOOLONG;
	snprintf(resolved->name, sizeof(resolved->name), "%.*s", (int)(length ?: 1),
		 length ? *rest : ".");
	*rest += length;
	replace_descriptor(&resolved->entry, openat(resolved->folder, resolved->name,
						    O_PATH | O_NOFOLLOW | O_CLOEXEC));
	return resolved->entry < 0 || fstat(resolved->entry, &resolved->status) != 0 ? errno : 0;
}

/* A link in /proc leads on in ways that its text does not, such as to a pipe. */
static bool is_magic_link(const struct resolved_path *resolved)
{
	struct stat proc;
	return stat("/proc/self", &proc) == 0 && proc.st_dev == resolved->status.st_dev;
}

static struct error *check_link(const struct resolved_path *resolved, const char *path,
				enum link_policy policy)
{
	if (policy == FOLLOW_TRUSTED_LINKS && !user_is_trusted(resolved->status.st_uid))
		return error_create("%s: '%s' is another user's symlink; choose another path", path,
				    resolved->name);
	/* Reading a link's text is allowed even where the kernel would refuse to follow it. */
	if (faccessat(resolved->folder, resolved->name, F_OK, AT_EACCESS) != 0 && errno == EACCES)
		return error_from_errno(errno, "%s", path);
	return NULL;
}

struct error *resolved_path_init(struct resolved_path *resolved, const char *path,
				 enum link_policy policy)
{
	*resolved = (struct resolved_path){ .folder = open(".", O_PATH | O_CLOEXEC), .entry = -1 };
	char *expanded AUTO_FREE = NULL;
	const char *rest = path;
	for (int links = 0; links <= MAX_LINKS;) {
		int failure = enter(resolved, &rest);
		if (failure)
			return failure == ENOENT && !*rest ? NULL
							   : error_from_errno(failure, "%s", path);

		if (S_ISLNK(resolved->status.st_mode) && is_magic_link(resolved)) {
			replace_descriptor(
				&resolved->entry,
				openat(resolved->folder, resolved->name, O_PATH | O_CLOEXEC));
			if (resolved->entry < 0 || fstat(resolved->entry, &resolved->status) != 0)
				return error_from_errno(errno, "%s", path);
			resolved->is_magic_link = !*rest;
		} else if (S_ISLNK(resolved->status.st_mode)) {
			char target[PATH_MAX] = "";
			char *joined;
			TRY(check_link(resolved, path, policy));
			if (readlinkat(resolved->entry, "", target, sizeof(target) - 1) < 0 ||
			    asprintf(&joined, "%s%s", target, rest) < 0)
				return error_from_errno(errno, "%s", path);
			free(expanded);
			rest = expanded = joined;
			links++;
			continue;
		}
		if (!*rest)
			return NULL;
		replace_descriptor(&resolved->folder, take_descriptor(&resolved->entry));
		rest += strspn(rest, "/");
	}
	return error_from_errno(ELOOP, "%s", path);
}

bool resolved_path_is_stream(const struct resolved_path *resolved)
{
	return resolved->entry >= 0 &&
	       (!S_ISREG(resolved->status.st_mode) || resolved->is_magic_link);
}
