/*
 * A process's title: what it has written over its arguments, for ps to show.
 *
 * A long title runs on into the place of the environment, and /proc/PID/cmdline then goes on up to
 * the next NUL. Where the program wrote none, that is the end of a variable. Text for a trace is
 * therefore read only through this module.
 */
#pragma once

#include "common/buffer.h"

/*
 * Fills an empty buffer as procfs_read_arguments does, but with nothing that may be a part of the
 * environment. Returns whether the arguments are plainly a title, and not those of an exec.
 */
bool title_read_arguments(uint32_t tid, struct buffer *arguments);
