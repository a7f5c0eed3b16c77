/* The names by which --name and --unit know a process. */
#pragma once

#include "common/buffer.h"

/*
 * Appends the process's names, each ended by a NUL: the kernel's, its program's file's, the first
 * word of its title, and the whole name of a script that the kernel has shortened.
 */
void names_of_process(uint32_t tid, struct buffer *names);

/*
 * Appends the systemd units that hold the process, each ended by a NUL: its service or scope, the
 * slices and the user's manager above that, and for an instance its template, "NAME@.service".
 */
void names_of_units(uint32_t tid, struct buffer *names);

/* What a unit's name needs at its end to be whole: ".service" or nothing. */
const char *unit_missing_suffix(const char *unit);
