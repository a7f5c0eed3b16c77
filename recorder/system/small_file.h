/* Reads the files of /proc and /sys that hold a setting, or a few named numbers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Gives the first line without its newline. False if there is none. */
bool small_file_line(const char *path, char *line, size_t size);

/*
 * The number after `key`, which may be "", at the start of a line. UINT64_MAX if there is none, as
 * for a limit of "max".
 */
uint64_t small_file_number(const char *path, const char *key);
