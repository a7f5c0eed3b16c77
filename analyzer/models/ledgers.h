/*
 * All that the report's page needs to give the figures of any range, process or thread by itself:
 *
 *	ledgers_init, playback_run, profile_of each cost that is wanted, ledgers_finish
 *
 * A *row* is the heap's sites that would come to one entry of a profile.
 */
#pragma once

#include "analyzer/models/own_frames.h"
#include "analyzer/models/profile.h"
#include "analyzer/models/time_ledger.h"

struct heap_row {
	uint32_t owner;
	uint32_t call;
	uint32_t label;
	uint32_t is_suppressed; /* by a pattern */
	/* Not part of the row's identity: */
	uint32_t finding; /* in the profile of leaks, or past its findings, in `passing` */
	uint32_t runtime_blocks; /* up to so many are what a runtime keeps for itself */
	bool uncertain;
};

/* A zeroed one can be released. */
struct ledgers {
	struct analysis *analysis;
	struct grid grid;
	struct heap_ledger heap;
	struct time_ledger time;

	struct intern_table rows;
	id_list row_of_site;
	id_list passing; /* the calls that title the rows whose code has no leak at the end */
	/* By row of the time ledger: the call that it counts for, plus one; 0 if it is left out. */
	id_list charged_calls;
	struct own_frames own;
};

/* The costs must have been wanted. `ledgers` must not move afterwards. */
MUST_CHECK struct error *ledgers_init(struct ledgers *ledgers, struct analysis *analysis);
MUST_CHECK struct error *ledgers_finish(struct ledgers *ledgers);
void ledgers_deinit(struct ledgers *ledgers);

static inline struct heap_row *ledgers_row(const struct ledgers *ledgers, uint32_t id)
{
	return intern_table_row(&ledgers->rows, id);
}

/* These two find rows that ledgers_finish has made. */
MUST_CHECK struct error *ledgers_row_of_entry(struct ledgers *ledgers,
					      const struct profile_entry *entry, uint32_t *id);
MUST_CHECK struct error *ledgers_row_of_placement(struct ledgers *ledgers,
						  const struct placement *placed, uint32_t *id);
