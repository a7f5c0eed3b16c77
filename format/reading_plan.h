/* How much of a trace is to be decoded, and by how many threads. */
#pragma once

#include "format/event.h"

/*
 * All events from `from` to `to` are read, and of the others at least those of the given kinds.
 * Every chunk's checksum is tested and every definition is read, so the catalog and the status are
 * those of a full read. A pipe is always decoded in full.
 */
struct reading_plan {
	uint64_t from;
	uint64_t to;
	kind_set earlier_kinds;
	kind_set later_kinds;
	/*
	 * A checkpoint from before this time may stand for all earlier events of CHECKPOINT_KINDS,
	 * and none of those is then given.
	 */
	uint64_t checkpoint_before;
	uint64_t least_spared; /* the uncompressed bytes of events that must lie before it */
	unsigned threads; /* beside the caller's */
	bool checks_outlines; /* one that differs from its chunk's events then counts as damage */
};

/* CPU samples go along, since no outline has them and no window needs earlier ones. */
#define CHECKPOINT_KINDS (kinds_with(IS_MEMORY) | KIND(EVENT_CPU_SAMPLE))

#define READ_EVERYTHING ((struct reading_plan){ .to = UINT64_MAX })

/* The kinds that are needed of the events between two times. */
static inline kind_set reading_plan_kinds(const struct reading_plan *plan, uint64_t from,
					  uint64_t to)
{
	if (to < plan->from)
		return plan->earlier_kinds;
	return from > plan->to ? plan->later_kinds : ALL_KINDS;
}
