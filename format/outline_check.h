/* Sets a chunk's outline against its events, since a query on a window takes it on trust. */
#pragma once

#include "format/event_decoder.h"

/* A zeroed one checks nothing. */
struct outline_check {
	bool is_active;
	kind_set omitted;
	struct event_decoder *decoder;
	struct event_block *block; /* of the outline */
	size_t matched; /* of that block's events */
};

void outline_check_deinit(struct outline_check *check);

/* Takes a whole chunk, with or without an outline. */
MUST_CHECK struct error *outline_check_begin(struct outline_check *check,
					     const struct coded_events *chunk);

/* Takes each of the chunk's blocks. One that differs gets an error, and is made the last. */
void outline_check_follow(struct outline_check *check, struct event_block *block);
