/*
 * The spans in which events went unseen, kept so that a loss need not visit every site: a site
 * asks, when it is next touched, how far back the losses since its last visit reach. A zeroed log
 * is empty.
 */
#pragma once

#include <stdint.h>

#include "common/vector.h"

struct loss_log {
	/* Both members rise from each entry to the next. */
	VECTOR(struct loss {
		uint32_t number;
		uint64_t from;
	}) losses;
};

static inline MUST_CHECK struct error *loss_log_add(struct loss_log *log, uint32_t number,
						    uint64_t from)
{
	while (log->losses.count && log->losses.items[log->losses.count - 1].from >= from)
		log->losses.count--;
	return VECTOR_PUSH(&log->losses, (struct loss){ number, from });
}

/* The earliest start among the losses numbered above `seen`, or UINT64_MAX if there are none. */
static inline uint64_t loss_log_earliest(const struct loss_log *log, uint32_t seen)
{
	size_t low = 0;
	for (size_t high = log->losses.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (log->losses.items[middle].number > seen)
			high = middle;
		else
			low = middle + 1;
	}
	return low < log->losses.count ? log->losses.items[low].from : UINT64_MAX;
}
