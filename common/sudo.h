/* The user who ran this program through sudo. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Returns false unless the program runs as root through sudo. */
bool find_sudo_caller(uid_t *uid, gid_t *gid);

/* Under sudo, makes the caller the owner, who could not read a private file otherwise. */
void give_to_sudo_caller(int descriptor);

/* Whether the user is root, this program's user or sudo's caller. */
bool user_is_trusted(uid_t user);
