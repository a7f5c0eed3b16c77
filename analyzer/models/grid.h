/*
 * Cuts a window into at most GRID_BUCKETS of a round length, for the ledgers.
 *
 * --from and --to both include their moment, so each line of the grid is a *slot* of its own, as
 * is the time between two lines. Line k is slot 2k + 1, and slot 0 is all that precedes the window.
 * Any window from one line to another is then a run of whole slots.
 */
#pragma once

#include "analyzer/playback/playback.h"
#include "common/units.h"

enum { GRID_BUCKETS = 250, GRID_SLOTS = 2 * GRID_BUCKETS + 2, SLOT_BEFORE = 0 };

struct grid {
	uint64_t from; /* the selection's; a cut trace has blocks from before its start */
	uint64_t start;
	uint64_t step;
};

static inline struct grid grid_of(const struct playback *playback)
{
	return (struct grid){ playback->selection.from, playback_earliest(playback), MICROSECOND };
}

static inline uint32_t grid_slot(const struct grid *grid, uint64_t time)
{
	if (time < grid->start)
		return time >= grid->from;
	uint64_t offset = time - grid->start;
	return 2 * (offset / grid->step) + 1 + (offset % grid->step != 0);
}

/* The steps are 1, 2, 10, 20 and so on, so that each is a multiple of those before it. */
static inline struct grid grid_coarser(struct grid grid)
{
	uint64_t digit = grid.step;
	while (digit >= 10)
		digit /= 10;
	grid.step *= digit == 1 ? 2 : 5;
	return grid;
}

/* The length is not known beforehand, so the step grows whenever the grid falls short of a time. */
static inline struct grid grid_reaching(struct grid grid, uint64_t time)
{
	while (time > grid.start && (time - grid.start - 1) / grid.step >= GRID_BUCKETS)
		grid = grid_coarser(grid);
	return grid;
}

/* The slot that takes in one of a grid whose step is shorter by this factor. */
static inline uint32_t slot_merged(uint32_t slot, uint64_t factor)
{
	if (slot == SLOT_BEFORE)
		return slot;
	uint64_t halves = slot - 1;
	return 2 * (halves / (2 * factor)) + 1 + (halves % (2 * factor) != 0);
}
