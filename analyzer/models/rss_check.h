/*
 * Sets each process's anonymous RSS against its recorded heap and mappings, so that a report can
 * say when it misses most of the memory, whatever the cause, or that it lies in mappings.
 *
 * Only the highest figures of an image's life are compared. An allocator keeps what was freed, and
 * a call can fill its memory long before it returns and is recorded.
 */
#pragma once

#include "analyzer/models/amount.h"
#include "analyzer/playback/playback.h"
#include "format/live/live.h"

/* The memory that some live blocks can take, with their headers and padding. */
struct footprint {
	uint64_t bytes;
	uint64_t highest;
};

struct rss_check {
	const struct playback *playback;
	struct live_space mappings;
	bool lost_events; /* of all processes */
};

void rss_check_init(struct rss_check *check, const struct playback *playback);
void rss_check_deinit(struct rss_check *check);

/* Takes every event but the heap's own allocations and frees. */
MUST_CHECK struct error *rss_check_follow(struct rss_check *check, const struct event *event);

/* As live_restart. */
MUST_CHECK struct error *rss_check_restart(struct rss_check *check);

/*
 * The mappings of an image that has had an RSS or region event, each tagged with its stack. The
 * trace's end does not end this owner, so its state tells whether the process still ran then.
 */
static inline const struct live_owner *rss_check_mappings(const struct rss_check *check,
							  uint32_t image)
{
	return check->mappings.owners.items[image];
}

/* Gives the highest footprint of an image's heap. */
typedef uint64_t heap_footprint_finder(const void *context, uint32_t image);

MUST_CHECK struct error *rss_check_warn(const struct rss_check *check, heap_footprint_finder *find,
					const void *context, struct warnings *warnings,
					bool *misses_much);

/* glibc's smallest chunk is this large, and no common allocator adds more to a small block. */
enum { BLOCK_OVERHEAD = 32 };

static inline uint64_t footprint_of_blocks(struct amount amount)
{
	return amount.bytes + (amount.blocks == 1 ? BLOCK_OVERHEAD
						  : round_unsigned(amount.blocks * BLOCK_OVERHEAD));
}

static inline void footprint_add(struct footprint *footprint, uint64_t bytes)
{
	footprint->bytes += bytes;
	footprint->highest = MAX(footprint->highest, footprint->bytes);
}
