/* The table of events: the columns of the CSV, but with one map for all counters. */
#include "analyzer/views/export/parquet/tables.h"

static const struct table_column own_columns[] = {
	{ "segment", CELL_SERIAL },
	{ "seq", CELL_SERIAL },
	{ "time", CELL_TIME },
	{ "counters", CELL_NUMBER_MAP },
};

enum { OWN_COLUMNS = ARRAY_LENGTH(own_columns) };

struct error *events_begin(struct tables *tables)
{
	struct table_column columns[OWN_COLUMNS + EVENT_COLUMNS];
	memcpy(columns, own_columns, sizeof(own_columns));
	memcpy(columns + OWN_COLUMNS, event_columns, sizeof(event_columns));
	counter_columns_init(&tables->counters, &tables->playback->counters);
	return table_open(tables, &tables->events, "events", columns, ARRAY_LENGTH(columns));
}

struct error *events_add(struct tables *tables, const struct event *event, bool checkpoint)
{
	struct cell pairs[2 * COUNTERS_MAX * COUNTER_PARTS];
	struct cell *pair = pairs;
	for (unsigned column = 0; column < tables->counters.count; column++) {
		pair[0] = cell_text(tables->counters.names[column]);
		pair[1] = counter_cell(event, column);
		pair += pair[1].is_known ? 2 : 0;
	}
	struct cell cells[OWN_COLUMNS + EVENT_COLUMNS] = {
		cell_number(current_segment(tables)),
		cell_number(tables->event_count++),
		time_cell(tables, event->time),
		cell_map(pairs, (pair - pairs) / 2),
	};
	event_cells(tables->playback, event, checkpoint, cells + OWN_COLUMNS);
	return table_add_row(&tables->events, cells);
}
