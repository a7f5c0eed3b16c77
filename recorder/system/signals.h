/* The recorder takes its signals through a descriptor, in its loop. */
#pragma once

#include "recorder/targets/launch.h"

/*
 * Blocks the signals that it handles, and those that a failed write raises, and notes what a
 * command must get back. Call it before any thread starts.
 */
MUST_CHECK struct error *signals_open(struct inheritance *inheritance, int *descriptor);

struct received_signal {
	int number; /* 0 if there is none */
	bool from_terminal; /* so a command in the same job has got it too */
};

struct received_signal signals_take(int descriptor);

bool signal_asks_to_stop(int number);

/* Whether such a signal is waiting to be taken. */
bool signals_stop_is_pending(void);
