/* --retain: deletes the oldest traces of a series. */
#pragma once

#include "common/map.h"
#include "recorder/pipeline/series.h"

struct retention {
	uint64_t count; /* of the latest finished files, which stay */
	uint64_t last_finished; /* a higher number is still being written */
	uint64_t in_use; /* the number that --on-file is running on, or 0 */
	bool has_warned;
};

/*
 * `pending` has the numbers that --on-file has yet to succeed on. Those files are spared up to a
 * limit, and are deleted with a warning beyond it, and then leave the map.
 */
MUST_CHECK struct error *retention_apply(struct retention *retention, const struct series *series,
					 struct map *pending);
