/*
 * Opens perf events that cover the targets exactly once: on the command, on every thread of the
 * chosen processes, or on every CPU.
 */
#pragma once

#include "recorder/system/descriptors.h"
#include "recorder/targets/targets.h"

/* Either a thread, whose descendants are to inherit the event, or a CPU. The other is -1. */
struct event_place {
	int tid;
	int cpu;
	bool from_exec; /* the event is to stay off until the thread's next exec */
};

struct event_opener {
	/* A thread that has exited is no error. */
	struct error *(*open)(void *context, struct event_place place);
	void *context;
	descriptor_vector *events; /* those that `open` has opened */
	enum source source;
	/* Recorded if threads keep starting, so that some may have no events. */
	const char *warning;
};

MUST_CHECK struct error *target_events_open(struct targets *targets, struct event_opener opener);

/* Opens one on every CPU whatever the targets are, for a program that picks their events. */
MUST_CHECK struct error *cpu_events_open(struct event_opener opener);
