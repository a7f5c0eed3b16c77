/* Where a trace's bytes come from, if not straight from a descriptor. */
#pragma once

#include <stdbool.h>

#include "common/error.h"

struct byte_source {
	/*
	 * *size comes in as the room, and goes out as 0 only at the end. It is called on the thread
	 * that uses the reader, once that has had the events of every whole chunk so far. So it may
	 * fork, and the reader works in both processes.
	 */
	struct error *(*read)(void *context, void *bytes, size_t *size);
	void *context;
	const char *name; /* for messages */
	bool goes_on; /* the end was one of choice, so the trace is not cut short */
};
