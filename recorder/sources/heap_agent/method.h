/* Chooses between the preload library and uprobes. */
#pragma once

#include <limits.h>

#include "recorder/agent/protocol.h"
#include "recorder/targets/config.h"

enum heap_method { VIA_DEFAULT, VIA_UPROBE, VIA_PRELOAD };

struct heap_choice {
	enum heap_method method; /* never VIA_DEFAULT */
	enum obstacle obstacle; /* to preloading the agent into the command */
};

/* Even VIA_PRELOAD gives way to uprobes, where only they can see the command and are allowed. */
MUST_CHECK struct error *choose_heap_method(const struct target_config *target,
					    enum heap_method wanted, struct heap_choice *choice);

/* Beside this program, or where it is installed. */
bool find_preload_library(char path[PATH_MAX]);

/* Says what is wrong with a program, to follow its name and a colon. */
const char *obstacle_text(enum obstacle obstacle);
