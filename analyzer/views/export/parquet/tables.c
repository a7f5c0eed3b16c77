/* Plays the trace for all the tables, and gives their files their names. */
#include "analyzer/views/export/parquet/tables.h"

#include <time.h>

#include "analyzer/playback/event_names.h"
#include "common/hash.h"
#include "common/string_printf.h"

/* Recordings come last, so that a query which finds an export there finds all its rows. */
#define TABLE_FILES(tables)                                                                        \
	{                                                                                          \
		&(tables)->events, &(tables)->blocks, &(tables)->costs, &(tables)->stacks,         \
			&(tables)->findings, &(tables)->recordings, NULL                           \
	}

static void tables_deinit(struct tables *tables)
{
	struct table_file *files[] = TABLE_FILES(tables);
	for (struct table_file **table = files; *table; table++) {
		parquet_destroy((*table)->parquet);
		output_deinit(&(*table)->output);
	}
	for (enum space space = 0; space < SPACE_COUNT; space++)
		live_deinit(&tables->followers[space].live);
	vector_deinit(&tables->segments);
	vector_deinit(&tables->uses);
	intern_table_deinit(&tables->origins);
	intern_table_deinit(&tables->sums);
	map_deinit(&tables->exit_segments);
	buffer_deinit(&tables->names);
	vector_deinit(&tables->hashes);
}

struct error *table_open(const struct tables *tables, struct table_file *table, const char *name,
			 const struct table_column *columns, size_t column_count)
{
	static const char *const stamps[] = { "recording_id", "export_id" };

	table->name = name;
	TRY(output_folder_add(tables->job->folder, &table->output));
	return parquet_create(
		table->output.file,
		(struct parquet_schema){ stamps, ARRAY_LENGTH(stamps), columns, column_count },
		&table->parquet);
}

struct error *table_add_row(struct table_file *table, const struct cell *cells)
{
	TRY(parquet_add_row(table->parquet, cells));
	return ferror_unlocked(table->output.file) ? output_folder_sync(&table->output) : NULL;
}

static struct error *note_segment(struct tables *tables)
{
	const struct trace_status *status = tables->playback->status;
	size_t count = tables->segments.count;
	if (count && tables->segments.items[count - 1].sequence == status->segment_sequence)
		return NULL;
	return VECTOR_PUSH(&tables->segments,
			   (struct segment){ status->segment_sequence, status->segment_start });
}

static struct error *consume(void *context, const struct event_batch *batch)
{
	struct tables *tables = context;
	TRY(note_segment(tables));
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		if (!event_name(event))
			continue;
		TRY(stack_uses_note(&tables->uses, &tables->playback->symbols, event));
		if (event_is_sample_or_wait(event))
			TRY(costs_add_time(tables, event));
		if (tables->events.name)
			TRY(events_add(tables, event, batch->checkpoint));
	}
	return blocks_consume(tables, batch);
}

/* It is the same whenever this part of the recording is exported. */
static struct id_text export_id(const struct tables *tables)
{
	const struct playback *playback = tables->playback;
	uint64_t extent[] = { playback->header->recording_id, tables->segments.items->sequence,
			      current_segment(tables), playback->status->end_time };
	return format_id(hash_bytes(extent, sizeof(extent)));
}

static struct error *publish(struct tables *tables)
{
	struct table_file *files[] = TABLE_FILES(tables);
	struct id_text recording = format_id(tables->playback->header->recording_id);
	struct id_text export = export_id(tables);
	for (struct table_file **table = files; *table; table++) {
		if (!(*table)->name)
			continue;
		TRY(parquet_finish((*table)->parquet,
				   (const char *[]){ recording.text, export.text }));
		TRY(output_folder_sync(&(*table)->output));
	}

	time_t end = (time_t)(wall_clock(tables, tables->playback->status->end_time) / SECOND);
	char day[sizeof("YYYY-MM-DD")];
	strftime(day, sizeof(day), "%F", gmtime_r(&end, &(struct tm){ 0 }));
	for (struct table_file **table = files; *table; table++) {
		if (!(*table)->name)
			continue;
		char *path AUTO_FREE = string_printf("%s/day=%s/%s-%s.parquet", (*table)->name, day,
						     recording.text, export.text);
		TRY_MEMORY(path);
		TRY(output_folder_publish(tables->job->folder, &(*table)->output, path));
	}
	return NULL;
}

struct error *export_parquet(const struct export_job *job)
{
	struct analysis *analysis = job->analysis;
	struct playback *playback = analysis->playback;
	struct tables tables CLEANUP(tables_deinit) = { job, .playback = playback };
	bool has_leaks =
		analysis->query.space != SPACE_COUNT || analysis_offers(analysis, COST_LEAKED);
	if (has_leaks)
		TRY(analysis_want(analysis, COST_LEAKED));
	TRY(playback_add_consumer(playback, consume, &tables));
	TRY(note_segment(&tables));
	costs_begin(&tables);
	TRY(blocks_begin(&tables));
	if (job->wants_events)
		TRY(events_begin(&tables));
	TRY(playback_run(playback));

	TRY(symbols_resolve(&playback->symbols));
	struct profile *leaks = NULL;
	if (has_leaks)
		TRY(profile_of(analysis, COST_LEAKED, &leaks));
	TRY(stacks_write(&tables));
	TRY(costs_write(&tables));
	TRY(findings_write(&tables, leaks));
	TRY(recordings_write(&tables, leaks));
	return publish(&tables);
}
