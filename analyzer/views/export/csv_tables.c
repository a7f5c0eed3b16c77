/* Two tables for a database: a row for each event, and one for each frame of the events' stacks. */
#include "analyzer/emit/csv.h"
#include "analyzer/playback/event_names.h"
#include "analyzer/views/export/event_rows.h"
#include "analyzer/views/export/export.h"
#include "analyzer/views/text/caveats.h"

struct table {
	const struct export_job *job;
	struct playback *playback;
	struct counter_columns counters;
	struct id_text recording_id;
	uint64_t events;
	stack_uses uses;
	struct csv csv;
};

static void table_deinit(struct table *table)
{
	vector_deinit(&table->uses);
}

static bool has_column(const struct table *table, enum event_column column)
{
	if (column == OF_EVENT_PHASE || column == OF_EVENT_CALL)
		return table->counters.count;
	return column < OF_EVENT_STATE || table->playback->header->sources & SOURCE_OFF_CPU;
}

static void write_event_heading(struct table *table)
{
	for (enum event_column column = 0; column < EVENT_COLUMNS; column++) {
		if (has_column(table, column))
			csv_text(&table->csv, event_columns[column].name);
		for (unsigned part = 0; column == OF_EVENT_CALL && part < table->counters.count;
		     part++)
			csv_text(&table->csv, table->counters.names[part]);
	}
	csv_text(&table->csv, "seq");
	csv_text(&table->csv, "recording_id");
	csv_end_row(&table->csv);
}

static void write_event(struct table *table, const struct event *event, bool checkpoint)
{
	struct cell cells[EVENT_COLUMNS];
	event_cells(table->playback, event, checkpoint, cells);
	for (enum event_column column = 0; column < EVENT_COLUMNS; column++) {
		if (has_column(table, column))
			csv_cell(&table->csv, event_columns[column].type, cells[column]);
		for (unsigned part = 0; column == OF_EVENT_CALL && part < table->counters.count;
		     part++)
			csv_cell(&table->csv, CELL_NUMBER, counter_cell(event, part));
	}
	csv_unsigned(&table->csv, table->events++);
	csv_text(&table->csv, table->recording_id.text);
	csv_end_row(&table->csv);
}

static struct error *consume(void *context, const struct event_batch *batch)
{
	struct table *table = context;
	enum space space = table->job->analysis->query.space;
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		if (!event_name(event) || !export_has_event(table->job, event) ||
		    (space != SPACE_COUNT && event_space(event) != space))
			continue;
		if (table->job->table == CSV_EVENTS)
			write_event(table, event, batch->checkpoint);
		else
			TRY(stack_uses_note(&table->uses, &table->playback->symbols, event));
	}
	table->playback->stopped = ferror(table->csv.file);
	return NULL;
}

static struct error *write_frame(void *context, const struct cell cells[FRAME_COLUMNS])
{
	struct table *table = context;
	for (size_t column = 0; column < FRAME_COLUMNS; column++)
		csv_cell(&table->csv, frame_columns[column].type, cells[column]);
	csv_text(&table->csv, table->recording_id.text);
	csv_end_row(&table->csv);
	return NULL;
}

static struct error *write_stacks(struct table *table)
{
	struct symbols *symbols = &table->playback->symbols;
	TRY(symbols_resolve(symbols));
	for (size_t column = 0; column < FRAME_COLUMNS; column++)
		csv_text(&table->csv, frame_columns[column].name);
	csv_text(&table->csv, "recording_id");
	csv_end_row(&table->csv);
	for (uint32_t stack = 0; stack < table->uses.count && !ferror(table->csv.file); stack++) {
		if (stack_is_used(&table->uses, stack))
			TRY(stack_visit_frames(&table->uses, symbols, stack, write_frame, table));
	}
	return NULL;
}

struct error *export_csv(const struct export_job *job)
{
	struct playback *playback = job->analysis->playback;
	struct table table CLEANUP(table_deinit) = {
		job, playback, .recording_id = format_id(playback->header->recording_id)
	};
	counter_columns_init(&table.counters, &playback->counters);
	if (job->analysis->query.space != SPACE_COUNT)
		TRY(playback_require(playback, space_source(job->analysis->space)));
	if (job->only_that_cost)
		TRY(playback_require(playback, cost_rows[job->cost].sources));
	TRY(playback_add_window_consumer(playback, consume, &table, kinds_with(IS_WAIT)));

	TRY(output_open(job->output));
	table.csv.file = job->output->file;
	playback->quiet = job->output->file == stdout;
	if (job->table == CSV_EVENTS)
		write_event_heading(&table);
	TRY(playback_run(playback));
	if (job->table == CSV_STACKS)
		TRY(write_stacks(&table));
	TRY(output_finish(job->output));
	return playback->stopped ? NULL : coverage_announce(playback);
}
