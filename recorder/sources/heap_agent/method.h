/* Chooses whether the heap is seen by the preloaded agent, the injected one, or through uprobes. */
#pragma once

#include <limits.h>

#include "recorder/agent/protocol.h"
#include "recorder/targets/config.h"

#define CAUSE_WITHOUT_MALLOC                                                                       \
	"it has no malloc that can be found, as when it is static and stripped, or written in Go"
#define ADVICE_WITHOUT_MALLOC "--cpu-event page-faults shows who touches new memory"

enum heap_method { VIA_DEFAULT, VIA_UPROBE, VIA_PRELOAD, VIA_INJECT };

/*
 * Turns the method that was asked for into the one to use, and says what stands in the way of
 * preloading. Even VIA_PRELOAD gives way where only uprobes can see the command, and are allowed.
 * VIA_INJECT gives way later, for each process.
 */
MUST_CHECK struct error *choose_heap_method(const struct target_config *target, bool may_inject,
					    enum heap_method *method, enum obstacle *obstacle);

/* Whether the command of that name is statically linked, and has no malloc that can be found. */
bool command_hides_its_heap(const char *name);

/* Finds the agent's library beside this program, or where it is installed. */
bool find_preload_library(char path[PATH_MAX]);

/* How many seccomp filters this process is under, if a child passes the trial; else 0. */
uint32_t count_survived_filters(bool (*trial)(void));

bool may_use_uprobes(void);

/* Says what is wrong with a program, to follow its name and a colon. */
const char *obstacle_text(enum obstacle obstacle);
