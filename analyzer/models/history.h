/*
 * What the heap model keeps so that growth can be judged: when blocks began and ended, to a *tick*.
 *
 * A life has at most TICKS of them, so they double in length as it goes on. A block that begins and
 * ends in one tick leaves only a count, and a site that has no other has no history.
 */
#pragma once

#include "analyzer/models/amount.h"
#include "analyzer/models/stays.h"
#include "analyzer/models/unknown_frees.h"
#include "format/event.h"

/* Times in which events went unseen. A zeroed list is empty. */
typedef VECTOR(struct unseen_span {
	uint64_t from;
	uint64_t to;
	uint64_t lost; /* events, or 0 for a gap */
}) unseen_spans;

/* One owner's life within the window. */
struct life {
	uint64_t start;
	uint32_t shift; /* a tick has 2^shift nanoseconds */
	uint64_t tick_start; /* these two bound the latest tick */
	uint64_t tick_end;
	uint64_t allocations; /* since tick_start */
	float earlier_allocations[TICKS];
	uint64_t frees;
	uint64_t past_start; /* when it began, if that is before the trace and is to be judged */
	uint64_t restarted_at; /* earlier levels are those of the blocks that were dropped then */
	struct unknown_frees unknown_frees;
	bool is_attached;
	/*
	 * Sampling sees no unknown frees. This is what was resident at the attach or fork, by
	 * address.
	 */
	VECTOR(struct extent {
		uint64_t start;
		uint64_t end;
	}) old_memory;
	bool has_old_memory;
	unseen_spans unseen;
	VECTOR(struct rss_reading {
		uint64_t time;
		uint64_t anonymous;
		uint64_t writable;
	}) readings;

	/* life_end sets these. */
	uint64_t end;
	bool has_exited;
	uint64_t gap_ticks; /* a bit for each */
	uint64_t loss_ticks;
	uint64_t lost_events;
	uint32_t idle_from; /* the tick from which it hardly allocated any more, or 0 */
	bool had_traffic; /* it freed a good part of what it allocated */
	double rss_rise; /* since the warm-up; NAN if that is unknown */
};

/* A site's share of `struct histories`. A zeroed one has nothing. */
struct site_history {
	uint64_t frees;
	uint32_t dead; /* plus one, like the next */
	uint32_t first_cohort;
};

/* A zeroed one is empty. */
struct histories {
	VECTOR(struct dead_blocks {
		struct site_stays stays;
		float variance;
		uint64_t bytes;
		uint64_t count;
		uint64_t replacing;
	}) dead;
	struct stays stays;
	/* A site's survivors from one tick, or from TICKS on, from one part of the past. */
	VECTOR(struct cohort {
		uint32_t next; /* plus one */
		uint32_t tick;
		uint32_t count;
		uint32_t replacing;
		uint32_t in_old_memory;
		uint64_t bytes;
		double variance;
	}) cohorts;
	unseen_spans unseen; /* those that concern every owner */
};

void histories_deinit(struct histories *histories);

void life_init(struct life *life, uint64_t start, uint64_t past_start);
void life_deinit(struct life *life);
void life_advance(struct life *life, uint64_t time);
MUST_CHECK struct error *life_note_rss(struct life *life, const struct event *event);
MUST_CHECK struct error *life_note_region(struct life *life, const struct event *event);
MUST_CHECK struct error *unseen_spans_add(unseen_spans *spans, const struct event *loss);

static inline void life_note_allocation(struct life *life, uint64_t time)
{
	if (UNLIKELY(time >= life->tick_end))
		life_advance(life, time);
	life->allocations++;
}

/* The survivors are added after this. */
MUST_CHECK struct error *life_end(struct life *life, const struct histories *histories,
				  const struct block_table *blocks, uint64_t time, bool has_exited);

/* A life that an exec has ended has no survivors, and so says nothing. */
static inline bool life_can_be_judged(const struct life *life)
{
	return life->end >= life->start && life->end - life->start >= SHORTEST_JUDGED_LIFE;
}

/* Whether history_add_dead may be left out for a block. */
static inline bool life_is_same_tick(const struct life *life, uint64_t born, uint64_t died)
{
	return born >= life->tick_start && died < life->tick_end;
}

/* The block stands for so many bytes, with that variance. */
MUST_CHECK struct error *history_add_dead(struct histories *histories, struct site_history *site,
					  struct life *life, const struct block *block,
					  uint64_t bytes, float variance, uint64_t time);
/* These two take a block that stands for `amount`. */
MUST_CHECK struct error *history_add_survivor(struct histories *histories,
					      struct site_history *site, struct life *life,
					      const struct block *block, struct amount amount);
/* A checkpoint after a gap is about to say whether the block is still live. */
MUST_CHECK struct error *history_add_dropped(struct histories *histories, struct site_history *site,
					     struct life *life, const struct block *block,
					     struct amount amount, uint64_t time);

/* All of a history that has no dead blocks, and its survivors from one tick. It has no padding. */
struct brief_history {
	uint64_t frees;
	uint64_t bytes;
	double variance;
	uint32_t tick;
	uint32_t count;
	uint32_t replacing;
	uint32_t in_old_memory;
};

/* Returns false if the site's history has more than that. */
bool history_in_brief(const struct histories *histories, const struct site_history *site,
		      struct brief_history *brief);

/* Adds nothing if the life is too short to judge. */
void history_add_evidence(const struct histories *histories, const struct site_history *site,
			  const struct life *life, struct evidence *evidence);

/* The same for so many sites that each have this history. */
void history_add_brief_evidence(const struct brief_history *brief, uint32_t sites,
				const struct life *life, struct evidence *evidence);
