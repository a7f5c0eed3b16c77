/* The connection over which a process image greets the recorder. */
#pragma once

#include "recorder/agent/engine/session.h"

/*
 * It waits while the recorder has many greetings yet to read, and fails with -ETIMEDOUT if the
 * recorder has stalled. An excuse never waits.
 */
extern HIDDEN const struct courier socket_courier;

/* Whether a new image would reach the recorder. */
bool connection_is_possible(void);
