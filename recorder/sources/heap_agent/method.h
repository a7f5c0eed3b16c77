/* Chooses between the preload library and uprobes. */
#pragma once

#include <limits.h>

#include "recorder/agent/protocol.h"
#include "recorder/cli/options.h"

/* Replaces VIA_DEFAULT, and VIA_PRELOAD where only uprobes can see the command and are allowed. */
MUST_CHECK struct error *choose_heap_method(struct options *options);

/* Beside this program, or where it is installed. */
bool find_preload_library(char path[PATH_MAX]);

/* Says what is wrong with a program, to follow its name and a colon. */
const char *obstacle_text(enum obstacle obstacle);
