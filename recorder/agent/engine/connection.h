/* The connection over which a process image greets the recorder. */
#pragma once

#include "recorder/agent/engine/session.h"

/*
 * Returns a descriptor or a negated errno value. It waits while the recorder has many greetings yet
 * to read, and returns -ETIMEDOUT if the recorder has stalled.
 */
long connection_open(void);

/* Whether a new image would reach the recorder. */
bool connection_is_possible(void);

/* Sends the greeting and the memory's descriptor, and closes the channel. Returns 0 or as above. */
long connection_greet(long channel, const struct preload_greeting *greeting, int file);

/* Sends a greeting without memory, so that the process is named as unseen. It never waits. */
long connection_excuse(const struct preload_greeting *greeting);
