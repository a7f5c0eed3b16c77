/* The large tables of the page's data, as columns of numbers. web/page_data.js reads them. */
#include "analyzer/views/html/packed_data.h"
#include "analyzer/views/html/report.h"

/* Most calls come right after their parents, so the distances pack well. */
static struct error *pack_calls(struct packed_data *data, const struct symbols *symbols)
{
	size_t count = symbols->calls.count;
	TRY(PACK_COLUMN(data, "call.distance", id, count,
			id > CALL_CUT ? id - symbols_call(symbols, id)->parent : id));
	TRY(PACK_COLUMN(data, "call.place", id, count,
			id > CALL_CUT ? symbols_call(symbols, id)->place : 0));
	return PACK_COLUMN(data, "call.guessed", id, count, symbols_call(symbols, id)->guessed);
}

static struct error *pack_rows(struct packed_data *data, const struct ledgers *ledgers)
{
	const struct heap_row *rows = ledgers->rows.rows;
	size_t count = ledgers->rows.count;
	TRY(PACK_COLUMN(data, "row.callChange", id, count,
			(uint64_t)rows[id].call - (id ? rows[id - 1].call : 0)));
	TRY(PACK_COLUMN(data, "row.image", id, count, rows[id].owner));
	TRY(PACK_COLUMN(data, "row.label", id, count, rows[id].label));
	TRY(PACK_COLUMN(data, "row.finding", id, count, rows[id].finding));
	TRY(PACK_COLUMN(data, "row.uncertain", id, count, rows[id].uncertain));
	return PACK_COLUMN(data, "row.hiddenUpTo", id, count,
			   rows[id].is_suppressed ? INT64_MAX : rows[id].runtime_blocks);
}

/* Verdicts and scans bear on these, so they are not sums of cells. */
static struct error *pack_entries(struct packed_data *data, struct ledgers *ledgers,
				  const struct profile *profile)
{
	size_t count = ledgers->rows.count;
	const struct profile_entry **entries AUTO_FREE = NULL;
	TRY_ALLOCATE(entries, count + 1);
	VECTOR_FOR_EACH(entry, &profile->entries) {
		uint32_t row;
		TRY(ledgers_row_of_entry(ledgers, entry, &row));
		if (profile->cost != COST_GROWING || entry->is_in_growth)
			entries[row] = entry;
	}
	char name[32];
	snprintf(name, sizeof(name), "%s.value", cost_name(profile->cost));
	TRY(PACK_COLUMN(data, name, id, count, entries[id] ? entries[id]->value : 0));
	snprintf(name, sizeof(name), "%s.count", cost_name(profile->cost));
	return PACK_COLUMN(data, name, id, count, entries[id] ? entries[id]->count : 0);
}

enum { COLUMN_OF_ROWS = FIGURE_COUNT, COLUMN_OF_AGES, CELL_COLUMNS };

static void cell_columns_deinit(struct buffer (*columns)[CELL_COLUMNS])
{
	for (int column = 0; column < CELL_COLUMNS; column++)
		buffer_deinit(&(*columns)[column]);
}

static struct error *pack_heap_cells(struct packed_data *data, const struct ledgers *ledgers)
{
	static const char *const names[CELL_COLUMNS] = {
		[FIGURE_BYTES] = "cell.bytes",		[FIGURE_BLOCKS] = "cell.blocks",
		[FIGURE_PEAK_BYTES] = "cell.peakBytes", [FIGURE_PEAK_BLOCKS] = "cell.peakBlocks",
		[FIGURE_ALLOCATED] = "cell.allocated",	[FIGURE_ALLOCATIONS] = "cell.allocations",
		[FIGURE_TEMPORARY] = "cell.temporary",	[COLUMN_OF_ROWS] = "cell.rowChange",
		[COLUMN_OF_AGES] = "cell.age",
	};
	const struct heap_slot *slots = ledgers->heap.slots;
	TRY(PACK_COLUMN(data, "slot.cells", id, GRID_SLOTS, slots[id].cell_count));
	TRY(PACK_COLUMN(data, "slot.peak", id, GRID_SLOTS, slots[id].peak));
	TRY(PACK_COLUMN(data, "slot.peakTime", id, GRID_SLOTS, slots[id].peak_time));

	struct buffer columns[CELL_COLUMNS] CLEANUP(cell_columns_deinit) = { 0 };
	uint64_t row = 0;
	for (uint64_t slot = 0; slot < GRID_SLOTS; slot++) {
		struct cursor cursor = cursor_over(slots[slot].cells.bytes, slots[slot].cells.size);
		for (struct heap_cell cell = { 0 }; cursor_left(&cursor);) {
			heap_cell_unpack(&cursor, &cell);
			for (int figure = 0; figure < FIGURE_COUNT; figure++)
				pack_number(&columns[figure], cell.figures[figure]);
			pack_number(&columns[COLUMN_OF_AGES], slot - cell.born);
			pack_number(&columns[COLUMN_OF_ROWS],
				    ledgers->row_of_site.items[cell.site] - row);
			row = ledgers->row_of_site.items[cell.site];
		}
	}
	for (int column = 0; column < CELL_COLUMNS; column++)
		TRY(packed_data_add(data, names[column], &columns[column]));
	return NULL;
}

static struct error *pack_time(struct packed_data *data, const struct ledgers *ledgers)
{
	const struct symbols *symbols = &ledgers->time.playback->symbols;
	const struct time_row *rows = ledgers->time.rows.rows;
	size_t count = ledgers->time.rows.count;
	TRY(PACK_COLUMN(data, "time.thread", id, count, rows[id].thread));
	TRY(PACK_COLUMN(data, "time.activity", id, count, rows[id].activity));
	TRY(PACK_COLUMN(data, "time.call", id, count, symbols_call_of(symbols, rows[id].stack)));
	TRY(PACK_COLUMN(data, "time.charged", id, count,
			(uint64_t)ledgers->charged_calls.items[id] - 1));

	const struct time_cell *cells = ledgers->time.cells.rows;
	count = ledgers->time.cells.count;
	TRY(PACK_COLUMN(data, "span.row", id, count, cells[id].row));
	TRY(PACK_COLUMN(data, "span.slot", id, count, cells[id].slot));
	TRY(PACK_COLUMN(data, "span.weight", id, count, cells[id].weight));
	return PACK_COLUMN(data, "span.samples", id, count, cells[id].samples);
}

struct error *report_write_data(const struct report *report, FILE *file)
{
	struct packed_data data CLEANUP(packed_data_deinit) = { 0 };
	TRY(packed_data_begin(&data, file));
	{
		struct capture facts CLEANUP(capture_deinit) = { 0 };
		TRY(capture_begin(&facts));
		TRY(report_write_facts(report, facts.file));
		TRY(capture_end(&facts));
		TRY(packed_data_add(&data, "facts",
				    &(struct buffer){ (uint8_t *)facts.text, .size = facts.size }));
	}
	TRY(pack_calls(&data, &report->playback->symbols));
	TRY(pack_rows(&data, report->ledgers));
	for (enum cost cost = 0; cost < COST_COUNT; cost++) {
		if (cost_is_of_leaks(cost) && report->profiles[cost])
			TRY(pack_entries(&data, report->ledgers, report->profiles[cost]));
	}
	TRY(pack_heap_cells(&data, report->ledgers));
	TRY(pack_time(&data, report->ledgers));
	packed_data_end(&data);
	return NULL;
}
