/*
 * The waits that have begun and not ended, as the events tell them.
 *
 * A wait is written when it ends, so a file that stops earlier would not know of it. A long one is
 * therefore announced by an EVENT_WAITING, which each later file repeats.
 */
#pragma once

#include "common/map.h"
#include "common/vector.h"
#include "format/event.h"

/* A zeroed one is empty. */
struct open_waits {
	VECTOR(struct event) list; /* the announcements, in no order */
	struct map places; /* from a thread to its index in the list */
};

/* It is empty afterwards, and can be used again. */
void open_waits_deinit(struct open_waits *waits);

/* Takes an EVENT_WAITING or an EVENT_WAIT. */
MUST_CHECK struct error *open_waits_apply(struct open_waits *waits, const struct event *event);

/* The event for an announced wait that is still going on at `time`. */
static inline struct event unfinished_wait(struct event announcement, uint64_t time)
{
	struct event wait = announcement;
	wait.kind = EVENT_WAIT;
	wait.time = time;
	wait.wait.length = time > wait.wait.from ? time - wait.wait.from : 0;
	wait.wait_marks |= WAIT_GOES_ON;
	return wait;
}
