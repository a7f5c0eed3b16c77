/* Follows a process's forks, execs, libraries and end, the names of its threads, and its filters.
 */
#pragma once

#include "recorder/agent/injected/threads.h"

/*
 * Serves a patched function of those kinds, for a thread that has entered and has found a recorder.
 * It leaves again.
 */
void lifetime_serve(struct known_thread *thread, struct entry_state *state);
