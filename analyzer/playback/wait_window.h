/*
 * Gives each wait its share of a window of time, so that the models need know nothing of waits that
 * began before it, end after it, or have no end in the trace.
 */
#pragma once

#include "format/open_waits.h"
#include "format/reader.h"

/* A zeroed one is ready for use. */
struct wait_window {
	struct open_waits open;
	VECTOR(struct event) events;
};

void wait_window_deinit(struct wait_window *window);

/*
 * Points the batch at a copy without announcements, whose waits all lie within the window. Their
 * events keep their times. The copy lasts until the next call.
 */
MUST_CHECK struct error *wait_window_clip(struct wait_window *window, uint64_t from, uint64_t to,
					  struct event_batch *batch);

/* Makes a batch of the waits that are still open at the trace's end, clipped in the same way. */
MUST_CHECK struct error *wait_window_finish(struct wait_window *window, uint64_t from, uint64_t to,
					    uint64_t end_time, struct event_batch *batch);
