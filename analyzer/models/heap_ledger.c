#include "analyzer/models/heap_ledger.h"

#include "format/columns.h"

/* However many cells there are, a range can still be chosen. */
enum { LEAST_BUCKETS = 20 };

void heap_ledger_init(struct heap_ledger *ledger, const struct playback *playback, bool is_sampled)
{
	/* The first note finds its time outside the slot, and so opens one. */
	*ledger = (struct heap_ledger){ grid_of(playback), is_sampled ? PARTS_OF_SAMPLED_BLOCK : 1,
					.slot_from = 1 };
	INTERN_TABLE_INIT(&ledger->cells, struct heap_cell, figures);
}

void heap_ledger_deinit(struct heap_ledger *ledger)
{
	for (uint32_t slot = 0; slot < GRID_SLOTS; slot++)
		buffer_deinit(&ledger->slots[slot].cells);
	intern_table_deinit(&ledger->cells);
	vector_deinit(&ledger->latest_cell);
	error_destroy(ledger->error);
}

/* A peak does not visit the cells. Each takes note of it before it next changes. */
static void catch_up(const struct heap_ledger *ledger, struct heap_cell *cell)
{
	if (cell->peaks_seen == ledger->peaks)
		return;
	cell->peaks_seen = ledger->peaks;
	cell->figures[FIGURE_PEAK_BYTES] = cell->figures[FIGURE_BYTES];
	cell->figures[FIGURE_PEAK_BLOCKS] = cell->figures[FIGURE_BLOCKS];
}

static struct error *find_cell(struct heap_ledger *ledger, uint32_t site, uint32_t born,
			       struct heap_cell **cell)
{
	TRY(VECTOR_EXTEND(&ledger->latest_cell, (size_t)site + 1));
	uint32_t *id = &ledger->latest_cell.items[site];
	const struct heap_cell *latest =
		*id < ledger->cells.count ? intern_table_row(&ledger->cells, *id) : NULL;
	if (!latest || latest->site != site || latest->born != born)
		TRY(intern_table_add(&ledger->cells,
				     &(struct heap_cell){ site, born, .peaks_seen = ledger->peaks },
				     id));
	*cell = intern_table_row(&ledger->cells, *id);
	return NULL;
}

void heap_cell_unpack(struct cursor *cursor, struct heap_cell *cell)
{
	cell->site += unzigzag(cursor_varint(cursor));
	cell->born = cursor_varint(cursor);
	for (int figure = 0; figure < FIGURE_COUNT; figure++)
		cell->figures[figure] = unzigzag(cursor_varint(cursor));
}

static struct error *close_slot(struct heap_ledger *ledger)
{
	struct heap_slot *slot = &ledger->slots[ledger->slot];
	uint64_t site = 0;
	for (uint32_t id = 0; id < ledger->cells.count; id++) {
		struct heap_cell *cell = intern_table_row(&ledger->cells, id);
		catch_up(ledger, cell);
		buffer_put_varint(&slot->cells, zigzag(cell->site - site));
		buffer_put_varint(&slot->cells, cell->born);
		for (int figure = 0; figure < FIGURE_COUNT; figure++)
			buffer_put_varint(&slot->cells, zigzag(cell->figures[figure]));
		site = cell->site;
	}
	slot->cell_count += ledger->cells.count;
	intern_table_deinit(&ledger->cells);
	INTERN_TABLE_INIT(&ledger->cells, struct heap_cell, figures);
	return buffer_check(&slot->cells);
}

/* Adds a slot of a finer grid to the open one, as if its changes were made now. */
static struct error *absorb(struct heap_ledger *ledger, const struct heap_slot *part,
			    uint64_t factor)
{
	struct heap_slot *slot = &ledger->slots[ledger->slot];
	bool has_peak = part->peak > slot->peak;
	if (has_peak) {
		slot->peak = part->peak;
		slot->peak_time = part->peak_time;
		ledger->peaks++;
	}
	struct cursor cursor = cursor_over(part->cells.bytes, part->cells.size);
	for (struct heap_cell added = { 0 }; cursor_left(&cursor);) {
		heap_cell_unpack(&cursor, &added);
		struct heap_cell *cell;
		TRY(find_cell(ledger, added.site, slot_merged(added.born, factor), &cell));
		catch_up(ledger, cell);
		if (!has_peak)
			added.figures[FIGURE_PEAK_BYTES] = added.figures[FIGURE_PEAK_BLOCKS] = 0;
		for (int figure = 0; figure < FIGURE_COUNT; figure++)
			cell->figures[figure] += added.figures[figure];
	}
	return NULL;
}

/* The latest slot is open afterwards, as it was before. */
static struct error *coarsen(struct heap_ledger *ledger, struct grid grid)
{
	uint64_t factor = grid.step / ledger->grid.step;
	uint32_t last = ledger->slot;
	if (factor == 1)
		return NULL;
	TRY(close_slot(ledger));
	ledger->grid = grid;
	ledger->slot = SLOT_BEFORE;
	for (uint32_t slot = SLOT_BEFORE; slot <= last; slot++) {
		if (slot_merged(slot, factor) != ledger->slot)
			TRY(close_slot(ledger));
		ledger->slot = slot_merged(slot, factor);
		struct heap_slot part = ledger->slots[slot];
		ledger->slots[slot] = (struct heap_slot){ 0 };
		struct error *error = absorb(ledger, &part, factor);
		buffer_deinit(&part.cells);
		TRY(error);
	}
	return NULL;
}

static NEVER_INLINE struct error *advance(struct heap_ledger *ledger, uint64_t now)
{
	TRY(coarsen(ledger, grid_reaching(ledger->grid, now)));
	const struct grid *grid = &ledger->grid;
	uint32_t slot = MAX(grid_slot(grid, now), ledger->slot);
	if (slot != ledger->slot)
		TRY(close_slot(ledger));
	ledger->slot = slot;
	if (slot == SLOT_BEFORE) {
		ledger->slot_from = 0;
		ledger->slot_to = grid->from - 1;
		return NULL;
	}
	uint64_t line = grid->start + (slot - 1) / 2 * grid->step;
	bool is_line = slot % 2;
	ledger->slot_from = line + !is_line;
	ledger->slot_to = line + (is_line ? 0 : MIN(grid->step - 1, UINT64_MAX - line));
	return NULL;
}

static struct error *note(struct heap_ledger *ledger, enum ledger_change change, uint32_t site,
			  struct amount amount, const uint64_t *born, uint64_t now)
{
	if (UNLIKELY(now < ledger->slot_from || now > ledger->slot_to))
		TRY(advance(ledger, now));
	struct heap_cell *cell;
	TRY(find_cell(ledger, site,
		      !born			   ? SLOT_BEFORE
		      : *born >= ledger->slot_from ? ledger->slot
						   : grid_slot(&ledger->grid, *born),
		      &cell));
	uint64_t blocks = round_unsigned(amount.blocks * (double)ledger->block_parts);
	if (change == LEDGER_TEMPORARY) {
		cell->figures[FIGURE_TEMPORARY] += blocks;
		return NULL;
	}
	catch_up(ledger, cell);
	uint64_t bytes = change == LEDGER_FREED ? -amount.bytes : amount.bytes;
	cell->figures[FIGURE_BYTES] += bytes;
	cell->figures[FIGURE_BLOCKS] += change == LEDGER_FREED ? -blocks : blocks;
	ledger->live_bytes += bytes;
	if (change == LEDGER_ALLOCATED) {
		cell->figures[FIGURE_ALLOCATED] += bytes;
		cell->figures[FIGURE_ALLOCATIONS] += blocks;
	}
	struct heap_slot *slot = &ledger->slots[ledger->slot];
	if (change != LEDGER_FREED && ledger->live_bytes > slot->peak) {
		slot->peak = ledger->live_bytes;
		slot->peak_time = now;
		ledger->peaks++;
	}
	return NULL;
}

void heap_ledger_note(struct heap_ledger *ledger, enum ledger_change change,
		      const struct block *block, struct amount amount, uint64_t now)
{
	if (!ledger->error)
		ledger->error = note(ledger, change, live_tag(block), amount, &block->time, now);
}

void heap_ledger_abandon(struct heap_ledger *ledger, uint32_t site, struct amount amount,
			 uint64_t now)
{
	if (!ledger->error)
		ledger->error = note(ledger, LEDGER_FREED, site, amount, NULL, now);
}

static uint64_t count_cells(const struct heap_ledger *ledger)
{
	uint64_t count = ledger->cells.count;
	for (uint32_t slot = 0; slot < GRID_SLOTS; slot++)
		count += ledger->slots[slot].cell_count;
	return count;
}

struct error *heap_ledger_finish(struct heap_ledger *ledger, uint64_t end, uint64_t step,
				 uint64_t most_cells)
{
	TRY(TAKE(ledger->error));
	struct grid grid = ledger->grid;
	grid.step = MAX(grid.step, step);
	TRY(coarsen(ledger, grid_reaching(grid, end)));
	while (count_cells(ledger) > most_cells &&
	       excess(end, ledger->grid.start) / grid_coarser(ledger->grid).step >= LEAST_BUCKETS)
		TRY(coarsen(ledger, grid_coarser(ledger->grid)));
	return close_slot(ledger);
}
