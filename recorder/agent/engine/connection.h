/* The connection to the recorder: its socket, the shared memory and the greeting. */
#pragma once

#include "recorder/agent/engine/session.h"

/* Returns a descriptor, or a negative number. */
long connection_open(void);

/* Whether a new image would reach the recorder. */
bool connection_is_possible(void);

/* Maps new shared memory, in a child over its parent's. Returns a descriptor or a negated errno. */
long connection_create_memory(void);

/* Sends the memory's descriptor along, unless `file` is negative. */
bool connection_greet(long channel, struct preload_greeting *greeting, int file);
