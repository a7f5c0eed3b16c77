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

/*
 * Whether RLIMIT_NICE or RLIMIT_RTPRIO, or a capability, lets the recorder raise its priority. To
 * try in vain is fatal under a filter such as systemd's SystemCallFilter=~@resources.
 */
bool may_raise_priority(int resource);
