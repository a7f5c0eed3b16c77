/*
 * What each site of the heap model gained and gave up in each slot of a grid. From that, the leaks,
 * the peak and the allocations of any window between two of its lines are sums.
 *
 * A *cell* has one site's changes in one slot, to the blocks that were born in one slot. Only the
 * latest slot's cells are in a table. The others are packed, at a few bytes each.
 */
#pragma once

#include "analyzer/models/amount.h"
#include "analyzer/models/grid.h"
#include "common/cursor.h"
#include "format/live/live.h"

/* A sampled block stands for a fraction of blocks. They are counted in these parts, to be exact. */
enum { PARTS_OF_SAMPLED_BLOCK = 1 << 24 };

/* Those that can fall are sums modulo 2^64. */
enum figure {
	FIGURE_BYTES, /* the change of what is live */
	FIGURE_BLOCKS,
	FIGURE_PEAK_BYTES, /* the same, up to the moment of the slot's peak */
	FIGURE_PEAK_BLOCKS,
	FIGURE_ALLOCATED,
	FIGURE_ALLOCATIONS,
	FIGURE_TEMPORARY,
	FIGURE_COUNT,
};

struct heap_cell {
	uint32_t site;
	uint32_t born; /* SLOT_BEFORE also for what a process has exited with */
	/* Not part of the cell's identity: */
	uint64_t figures[FIGURE_COUNT];
	uint64_t peaks_seen; /* private */
};

struct heap_slot {
	uint64_t peak; /* the most that was live after an allocation, or 0 */
	uint64_t peak_time;
	uint64_t cell_count;
	struct buffer cells;
};

struct heap_ledger {
	struct grid grid;
	uint64_t block_parts;
	struct heap_slot slots[GRID_SLOTS];

	/* The rest is private. */
	struct error *error; /* the first; the heap model's hot paths have no way to pass it on */
	uint32_t slot;
	uint64_t slot_from; /* the first and the last time of that slot */
	uint64_t slot_to;
	uint64_t live_bytes;
	uint64_t peaks;
	struct intern_table cells;
	id_list latest_cell; /* by site; it may be stale */
};

void heap_ledger_init(struct heap_ledger *ledger, const struct playback *playback, bool is_sampled);
void heap_ledger_deinit(struct heap_ledger *ledger);

enum ledger_change {
	LEDGER_ALLOCATED,
	LEDGER_RESTORED, /* by a checkpoint, or as the rest of a block that is freed in part */
	LEDGER_FREED,
	LEDGER_TEMPORARY,
};

/* The block's tag must be its site. */
void heap_ledger_note(struct heap_ledger *ledger, enum ledger_change change,
		      const struct block *block, struct amount amount, uint64_t now);

/* A process has exited with these blocks, which are no longer live, but still leaks. */
void heap_ledger_abandon(struct heap_ledger *ledger, uint32_t site, struct amount amount,
			 uint64_t now);

/*
 * Makes the grid reach the window's end with at least this step of another, and coarser still while
 * there are more cells than `most_cells`.
 */
MUST_CHECK struct error *heap_ledger_finish(struct heap_ledger *ledger, uint64_t end, uint64_t step,
					    uint64_t most_cells);

/* Reads a slot's next cell. *cell must be the one before it, or zeroed. */
void heap_cell_unpack(struct cursor *cursor, struct heap_cell *cell);
