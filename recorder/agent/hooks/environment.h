/* The environment, through which the agent gets its settings and passes them on. */
#pragma once

#include "recorder/agent/engine/session.h"

/* The agent's entry in the environment, as it was at the start. */
extern HIDDEN char environment_entry[sizeof(PRELOAD_VARIABLE) + PRELOAD_SETTING_COUNT * 17 + 1];

/* A variable's value, or NULL. getenv will not do, since some programs define their own. */
const char *environment_value(char *const *environment, const char *name);

/* False if there are none that this agent can use. */
bool environment_read_settings(char *const *environment, struct preload_settings *settings);
