/*
 * Opens inherited perf events on every thread of running targets, exactly once.
 *
 * Nothing tells whether a thread that starts meanwhile has inherited an event, and a second one
 * would count it twice. So if any has started, all are opened afresh.
 */
#pragma once

#include "recorder/sources/recording.h"

struct thread_events {
	/* A thread that has exited is no error. */
	struct error *(*open)(void *context, uint32_t tid);
	void (*close_all)(void *context);
	void *context;
};

/* Clears *complete if threads kept starting, so that some may have no events. */
MUST_CHECK struct error *open_on_every_thread(struct recording *recording,
					      struct thread_events events, bool *complete);
