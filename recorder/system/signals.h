/* The recorder takes its signals through a descriptor, in its loop. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "common/error.h"

/* How signals were handled before the recorder took them over, which a command must get back. */
struct signal_handling {
	sigset_t mask;
	struct sigaction on_child;
};

/*
 * Blocks the signals that the recorder handles, and those that a failed write raises. Call it
 * before any thread starts, since threads inherit the mask.
 */
MUST_CHECK struct error *signals_open(struct signal_handling *before, int *descriptor);

struct received_signal {
	int number; /* 0 if there is none */
	bool asks_to_stop; /* as SIGINT and SIGTERM do */
	bool from_terminal; /* so a command in the same job has got it too */
};

struct received_signal signals_take(int descriptor);

/* Whether a signal that asks to stop is waiting to be taken. */
bool signals_stop_is_pending(void);
