/* CPU samples and waits by thread, stack and slot of a grid. */
#pragma once

#include "analyzer/models/grid.h"
#include "analyzer/models/weighted_stacks.h"

struct time_row {
	uint32_t thread;
	uint32_t stack;
	uint32_t activity;
};

struct time_cell {
	uint32_t row;
	uint32_t slot;
	/* Not part of the cell's identity: */
	uint64_t weight;
	uint64_t samples; /* of the CPU */
};

struct time_ledger {
	const struct playback *playback;
	struct grid grid;
	struct intern_table rows;
	struct intern_table cells;
};

/* Joins the playback as a consumer, so it must not move afterwards. */
MUST_CHECK struct error *time_ledger_init(struct time_ledger *ledger, struct playback *playback);
void time_ledger_deinit(struct time_ledger *ledger);

/* The grid must be the ledger's own, or come from that. */
MUST_CHECK struct error *time_ledger_coarsen(struct time_ledger *ledger, struct grid grid);
