/* The process's modules, which the recorder lists for the agent, and the agent's own. */
#pragma once

#include "recorder/agent/injected/host.h"

extern HIDDEN struct known_modules known_modules;

/* The host's `find_module`. */
bool modules_find(uint64_t address, struct code_module *module);
