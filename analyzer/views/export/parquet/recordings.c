/* The table of recordings, whose one row says what was exported and how far it can be trusted. */
#include "analyzer/playback/event_names.h"
#include "analyzer/views/export/parquet/tables.h"

static const struct table_column columns[] = {
	{ "host", CELL_TEXT },
	{ "labels", CELL_TEXT_MAP },
	{ "started", CELL_TIME },
	{ "from_time", CELL_TIME },
	{ "to_time", CELL_TIME },
	{ "from_ns", CELL_NUMBER },
	{ "to_ns", CELL_NUMBER },
	{ "missing_ns", CELL_NUMBER },
	{ "first_segment", CELL_NUMBER },
	{ "last_segment", CELL_NUMBER },
	{ "step_ns", CELL_NUMBER },
	{ "complete", CELL_FLAG },
	{ "end_reason", CELL_TEXT },
	{ "lost_events", CELL_NUMBER },
	{ "gaps", CELL_NUMBER },
	{ "warnings", CELL_TEXT },
	{ "sources", CELL_TEXT },
	{ "heap_method", CELL_TEXT },
	{ "sample_interval", CELL_NUMBER },
	{ "cpu_event", CELL_TEXT },
	{ "cpu_frequency", CELL_NUMBER },
	{ "cpu_period", CELL_NUMBER },
	{ "leaked_bytes", CELL_NUMBER },
	{ "suppressed_bytes", CELL_NUMBER },
	{ "trace_bytes", CELL_NUMBER },
	{ "kernel", CELL_TEXT },
	{ "architecture", CELL_TEXT },
	{ "recorder", CELL_TEXT },
	{ "command", CELL_TEXT },
	{ "redacted", CELL_FLAG },
};

static void append_item(struct buffer *list, const char *separator, const char *item)
{
	buffer_printf(list, "%s%s", list->size ? separator : "", item);
}

struct error *recordings_write(struct tables *tables, const struct profile *leaks)
{
	struct playback *playback = tables->playback;
	const struct trace_header *header = playback->header;
	struct coverage coverage;
	struct warnings *warnings = tables->job->warnings;
	TRY(coverage_assess(playback, SOURCE_ALL, false, &coverage, warnings));
	if (leaks)
		TRY(warnings_merge(warnings, "", &leaks->warnings));

	struct buffer said CLEANUP(buffer_deinit) = { 0 };
	VECTOR_FOR_EACH(warning, &warnings->list)
		append_item(&said, " | ", warning->text);
	struct buffer sources CLEANUP(buffer_deinit) = { 0 };
	for (int bit = 0; source_names[bit]; bit++) {
		if (header->sources >> bit & 1)
			append_item(&sources, ",", source_names[bit]);
	}
	TRY(buffer_check(&said) ?: buffer_check(&sources));

	struct labels labels;
	TRY(trace_header_labels(header, playback->catalog, &labels));
	struct cell pairs[2 * LABELS_MAX];
	for (size_t index = 0; index < labels.count; index++) {
		pairs[2 * index] = string_cell(tables, labels.items[index].key);
		pairs[2 * index + 1] = string_cell(tables, labels.items[index].value);
		pairs[2 * index + 1].is_known = true; /* though it be empty */
	}

	struct cell cells[ARRAY_LENGTH(columns)] = {
		string_cell(tables, header->host),
		cell_map(pairs, labels.count),
		time_cell(tables, 0),
		time_cell(tables, playback_start(playback)),
		time_cell(tables, playback_end(playback)),
		cell_number(playback_start(playback)),
		cell_number(playback_end(playback)),
		cell_number(coverage_missing_time(playback)),
		cell_number(tables->segments.items->sequence),
		cell_number(current_segment(tables)),
		cell_number(tables->step),
		cell_number(trace_is_whole(playback->status)),
		string_cell(tables, playback->status->end_reason),
		cell_number(coverage.lost),
		cell_number(coverage.gaps),
		cell_text((const char *)said.bytes),
		cell_text((const char *)sources.bytes),
		string_cell(tables, header->heap_method),
		cell_unless_zero(header->sample_interval),
		string_cell(tables, header->cpu_event),
		cell_unless_zero(header->cpu_frequency),
		cell_unless_zero(header->cpu_period),
		cell_if(leaks, leaks ? profile_leaked(leaks).bytes : 0),
		cell_if(leaks, leaks ? leaks->suppressed_bytes : 0),
		cell_number(playback->status->bytes),
		string_cell(tables, header->kernel),
		string_cell(tables, header->architecture),
		string_cell(tables, header->recorder),
		string_cell(tables, header->command),
		cell_number(header->redacted),
	};
	TRY(table_open(tables, &tables->recordings, "recordings", columns, ARRAY_LENGTH(columns)));
	return table_add_row(&tables->recordings, cells);
}
