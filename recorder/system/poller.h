/* Where the recorder sleeps until one of its descriptors has news. */
#pragma once

#include <stdint.h>

#include "common/error.h"

struct poller {
	int descriptor;
};

MUST_CHECK struct error *poller_init(struct poller *poller);
void poller_deinit(struct poller *poller);

/* Descriptors are edge-triggered: only a new wake-up ends a wait, and unread data does not. */
MUST_CHECK struct error *poller_add(struct poller *poller, int descriptor);

void poller_wait(struct poller *poller, uint64_t nanoseconds);
