/* What can be told of a command before it runs. */
#pragma once

#include <stdbool.h>

/* Programs such as env only adjust something and exec their argument. */
bool is_wrapper(const char *name);

/* Whether the command, or a program that it wraps, would lose setuid or the like under ptrace. */
bool ptrace_would_change(char *const *command);
