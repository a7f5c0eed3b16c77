/* The account that --user names, and the recorder's own capabilities. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "common/vector.h"

struct user {
	uid_t uid;
	gid_t gid;
	VECTOR(gid_t) groups;
	char *name;
	char *home;
};

/* `name` is a login name or a number. */
MUST_CHECK struct error *user_init(struct user *user, const char *name);
void user_deinit(struct user *user);

/* Becomes the user and drops every capability, irreversibly. Returns 0 or an errno value. */
int user_become(const struct user *user);

/* Whether the recorder may use one, such as CAP_BPF. */
bool has_capability(int capability);
