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
 * before any thread starts, since threads inherit the mask. With `forwards`, the descriptor also
 * receives the signals that only a command has a use for.
 */
MUST_CHECK struct error *signals_open(bool forwards, struct signal_handling *before,
				      int *descriptor);

struct received_signal {
	int number; /* 0 if there is none */
	bool asks_to_stop; /* as SIGINT and SIGTERM do */
	bool from_terminal; /* so a command in the same job has got it too */
};

struct received_signal signals_take(int descriptor);

/* Sends the signal on to a child, unless it is about a child or has reached this one already. */
void signals_forward(struct received_signal signal, pid_t pid);

/* Ends the recorder by that signal. It returns in the first process of a pid namespace. */
void signals_die_of(int number);

/* Whether a signal that asks to stop is waiting to be taken. */
bool signals_stop_is_pending(void);
