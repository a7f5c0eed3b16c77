/*
 * The heap model: observes the live blocks of one space, and adds up what each site allocated,
 * held and left. A *site* is one stack of one owner. Memory follows the live blocks and the sites.
 */
#pragma once

#include "analyzer/models/amount.h"
#include "analyzer/models/heap_ages.h"
#include "analyzer/models/heap_ledger.h"
#include "analyzer/models/history.h"
#include "analyzer/models/loss_log.h"
#include "analyzer/models/rss_check.h"
#include "analyzer/playback/scans.h"
#include "common/lists.h"
#include "format/live/live.h"

/* What costs time or memory, and so is left out unless asked for. */
enum heap_feature { HEAP_TEMPORARY = 1, HEAP_LEAKS = 2, HEAP_OBJECTS = 4, HEAP_PEAK = 8 };

/* The sums that a site has. The last two come with their features. */
enum site_sum { SUM_ALLOCATED, SUM_LEAKED, SUM_PEAK, SUM_TEMPORARY };

struct heap_site {
	uint32_t owner;
	uint32_t stack;
	uint32_t label; /* a slab's cache */
	/* Not part of the site's identity: */
	uint32_t image; /* 0 if several allocated here, as happens in the kernel */
	struct amount leaked;
	uint64_t oldest_age; /* of the leaked blocks */
	struct amount allocated;
	bool uncertain;
	bool uncertain_before_window;
	uint8_t heap_call; /* of its first block */

	/* The rest is private. */
	uint32_t losses_seen;
	uint32_t next_of_owner; /* plus one */
	uint32_t live_count;
	uint64_t last_change;
	struct site_history history;
};

/* A leaked block. */
struct heap_object {
	uint64_t address;
	uint64_t size;
	uint64_t age;
	uint32_t site;
	uint32_t share; /* plus one; 0 if it is unscanned */
};

/* Those of a site's leaked blocks of which a scan says the same. Unscanned ones are in none. */
struct heap_share {
	uint32_t site;
	enum block_class block_class;
	uint32_t leader; /* as in a scan_run */
	/* Not part of the share's identity: */
	uint32_t unused;
	struct amount amount;
	struct block_sum recorded; /* not weighed for sampling */
};

struct heap_owner {
	struct live_owner live;
	struct life life;
	uint64_t live_bytes;
	bool outlives_window;

	/* The rest is private. */
	struct footprint footprint;
	struct map latest_by_tid; /* to address, for finding temporary blocks */
	struct map latest_by_address; /* to tid */
	struct map births; /* as block_birth takes them */
	struct loss_log losses;
	uint32_t first_site; /* plus one */
};

/* Lets another model look at the heap in step with it. If it is set, all of it must be. */
struct heap_watcher {
	/* Any event but the space's own allocations and frees, before the heap has taken it. */
	struct error *(*other_event)(void *context, const struct event *event);
	/* One allocation in WATCHED_STRIDE, or each of a sampled trace. */
	struct error *(*block_began)(void *context, struct heap_owner *owner, uint64_t address);
	/* The owner's life or the window ends, and its blocks are about to go. */
	struct error *(*owner_ends)(void *context, struct heap_owner *owner, uint64_t time);
	/* As live_restart. */
	struct error *(*restart)(void *context);
	struct error *(*window_opens)(void *context);
};

enum { WATCHED_STRIDE = 61 };

struct heap {
	struct live_space live;
	const struct playback *playback;
	unsigned features; /* more may be added until the trace is played */
	const struct heap_watcher *watcher; /* optional */
	void *watcher_context;
	struct heap_ledger *ledger; /* optional */
	uint64_t older_than; /* younger blocks are no leaks */
	uint64_t sample_interval; /* 0 if this space is exact */
	uint64_t live_bytes;
	uint64_t recent_high; /* of live_bytes, since the user last lowered it */
	uint64_t peak_bytes;
	uint64_t peak_time;
	struct amount allocated; /* in the window, like the next */
	struct amount temporary;
	bool saw_allocation; /* by any process at any time */
	struct intern_table sites;

	struct histories histories;
	VECTOR(struct heap_object) objects;
	struct scans scans; /* it gets events only if the space is the user heap */
	struct intern_table shares;

	/* The rest is private. */
	struct rss_check rss_check; /* it gets events only if the space is the user heap */
	uint32_t until_watched;
	bool in_window;
	VECTOR(struct latest_calls) latest_calls; /* by thread */
	VECTOR(struct amount) temporaries; /* by site, like the next */
	VECTOR(struct site_level {
		struct amount live;
		struct amount peak; /* live when the whole space was at its highest */
		uint64_t peaks_seen;
	}) levels;
	uint64_t peaks;
	uint32_t loss_count;
	struct loss_log losses; /* those that concern every owner */
	/* Of the events in hand, which are all one thread's: */
	uint32_t image;
	struct latest_calls *latest;
	bool selected;
	bool from_checkpoint; /* the blocks are live, but were allocated before this trace began */
	id_list site_of_stack; /* the latest, plus one */
};

MUST_CHECK struct error *heap_create(const struct playback *playback, enum space space,
				     struct heap **heap);
void heap_destroy(struct heap *heap);
DEFINE_AUTO(struct heap, heap_destroy)

/* A consumer. The sites' figures are final after the last batch. */
MUST_CHECK struct error *heap_consume(void *context, const struct event_batch *batch);

#define WARNING_OF_NO_ALLOCATION "NO ALLOCATION WAS RECORDED"

/*
 * In heap_warnings.c. Warns if no allocation was seen, or if RSS has grown far beyond what was
 * (`misses_much`).
 */
MUST_CHECK struct error *heap_warn_of_unseen(const struct heap *heap, struct warnings *warnings,
					     bool *misses_much);

static inline struct heap_site *heap_site(const struct heap *heap, uint32_t id)
{
	return (struct heap_site *)heap->sites.rows + id;
}

static inline const struct amount *heap_site_sum(const struct heap *heap, uint32_t id,
						 enum site_sum sum)
{
	if (sum == SUM_PEAK)
		return &heap->levels.items[id].peak;
	if (sum == SUM_TEMPORARY)
		return &heap->temporaries.items[id];
	return sum == SUM_LEAKED ? &heap_site(heap, id)->leaked : &heap_site(heap, id)->allocated;
}

static inline const struct heap_share *heap_share(const struct heap *heap, uint32_t id)
{
	return (const struct heap_share *)heap->shares.rows + id;
}

static inline struct heap_owner *heap_owner(const struct heap *heap, uint32_t id)
{
	return (struct heap_owner *)heap->live.owners.items[id];
}

/* For any image. It is NULL if that has had no event which the model follows. */
static inline const struct heap_owner *heap_find_owner(const struct heap *heap, uint32_t image)
{
	return (const struct heap_owner *)live_owner_of(&heap->live, image);
}

/* Whether the owner was still there at the window's end. */
static inline bool heap_is_running(const struct heap *heap, uint32_t id)
{
	return heap_owner(heap, id)->outlives_window;
}
