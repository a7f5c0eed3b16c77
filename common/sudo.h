/* The user who ran this program through sudo. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Returns false unless the program runs as root through sudo. */
bool find_sudo_caller(uid_t *uid, gid_t *gid);

/* Whether the user is root, this program's user or sudo's caller. */
bool user_is_trusted(uid_t user);
