/*
 * Where the path of an output leads.
 *
 * Whoever can put a symlink on the way could make a privileged program overwrite any file. The path
 * is therefore resolved one name at a time, and its folder is held open so that it cannot be
 * redirected afterwards.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "common/error.h"

enum link_policy {
	FOLLOW_TRUSTED_LINKS, /* those whose owner passes user_is_trusted */
	FOLLOW_PERMITTED_LINKS, /* those that the kernel would follow: see fs.protected_symlinks */
};

struct resolved_path {
	int folder;
	char name[NAME_MAX + 1];
	int entry; /* an O_PATH descriptor of what has that name, or -1 if nothing has */
	struct stat status; /* of the entry */
	bool is_magic_link; /* The name is a link such as /proc/self/fd/1; `entry` is its target. */
};

/* An error's message starts with the path. After a failure, deinit is still due. */
MUST_CHECK struct error *resolved_path_init(struct resolved_path *resolved, const char *path,
					    enum link_policy policy);
void resolved_path_deinit(struct resolved_path *resolved);

/* Whether it leads to something that a rename cannot replace, such as a pipe or a device. */
bool resolved_path_is_stream(const struct resolved_path *resolved);
