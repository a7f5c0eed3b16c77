/*
 * Tells from a program's file whether the agent can be loaded into it.
 *
 * The recorder asks about the command, and the agent about each exec. Nothing here allocates.
 */
#pragma once

#include <limits.h>

#include "recorder/agent/protocol.h"

/* Looks for an executable file as execvp does. `search` may be NULL. */
bool program_find(const char *name, const char *search, char path[PATH_MAX]);

/* Whether the path is that of the dynamic loader of glibc or musl. */
bool program_is_loader(const char *path);

/* Follows "#!" lines. `thorough` also reads the full symbol table, which may be large. */
enum obstacle program_inspect(int folder, const char *path, bool thorough);

/* Finds an obstacle among the libraries in a value of LD_PRELOAD. */
enum obstacle preload_list_inspect(const char *list);

/* Writes `library`, unless it is NULL, and then all in `list` but other copies of the agent. */
void preload_list_write(char *result, const char *library, const char *list);
