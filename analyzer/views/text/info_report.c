#include "analyzer/views/text/info_report.h"

#include <inttypes.h>

#include "analyzer/emit/text.h"
#include "analyzer/playback/image_names.h"
#include "analyzer/views/text/caveats.h"
#include "analyzer/views/text/event_output.h"
#include "analyzer/views/text/lifetimes.h"

enum { ROWS_SHOWN = 20 };

static const char *const origin_names[] = {
	[IMAGE_EXEC] = "exec", [IMAGE_FORK] = "fork", [IMAGE_ATTACHED] = "attached"
};

void info_report_deinit(struct info_report *report)
{
	inventory_deinit(&report->inventory);
	scans_deinit(&report->scans);
	scan_lines_deinit(&report->scan_lines);
	warnings_deinit(&report->warnings);
	vector_deinit(&report->images);
	vector_deinit(&report->gaps);
	vector_deinit(&report->modules);
}

struct error *info_report_read(struct info_report *report, struct playback *playback)
{
	report->playback = report->inventory.playback = report->scans.playback = playback;
	report->catalog = playback->catalog;
	report->header = playback->header;
	TRY(playback_add_window_consumer(playback, inventory_consume, &report->inventory,
					 kinds_with(IS_WAIT)));
	TRY(playback_add_window_consumer(playback, scans_consume, &report->scans,
					 KIND(EVENT_SCAN)));
	TRY(playback_run(playback));

	for (uint32_t image = 1; image < catalog_count(report->catalog, TABLE_IMAGES); image++) {
		if (inventory_lists(&report->inventory, image))
			TRY(VECTOR_PUSH(&report->images, image));
	}
	TRY(trace_header_labels(report->header, playback->catalog, &report->labels));
	TRY(coverage_list_gaps(playback, SOURCE_ALL, false, &report->gaps));
	TRY(scan_lines_init(&report->scan_lines, &report->scans));
	TRY(module_list_gather(playback, true, &report->modules));
	return coverage_assess(playback, SOURCE_ALL, false, &report->coverage, &report->warnings);
}

static const char *text_of(const struct info_report *report, uint32_t string)
{
	return catalog_string(report->catalog, string);
}

static void write_json_recording(const struct info_report *report, struct json *json)
{
	const struct trace_header *header = report->header;
	json_string_or_null(json, "started", format_start(header).text);
	json_string_or_null(json, "end_reason",
			    text_of(report, report->playback->status->end_reason));
	json_string_or_null(json, "host", text_of(report, header->host));
	json_begin_object(json, "labels");
	VECTOR_FOR_EACH(label, &report->labels)
		json_string(json, text_of(report, label->key), text_of(report, label->value));
	json_end_object(json);
	json_string_or_null(json, "kernel", text_of(report, header->kernel));
	json_string_or_null(json, "architecture", text_of(report, header->architecture));
	json_string_or_null(json, "recorder", text_of(report, header->recorder));
	json_string_or_null(json, "command", text_of(report, header->command));
	sources_write_json(json, header->sources);
	json_string_or_null(json, "heap_method", text_of(report, header->heap_method));
	json_unsigned_or_null(json, "sample_interval", header->sample_interval);
	json_string_or_null(json, "cpu_event", text_of(report, header->cpu_event));
	json_unsigned_or_null(json, "cpu_frequency", header->cpu_frequency);
	json_unsigned_or_null(json, "cpu_period", header->cpu_period);
	json_unsigned_if_known(json, "shortest_exact_wait_ns", header->sources & SOURCE_OFF_CPU,
			       header->shortest_exact_wait);
	json_unsigned(json, "time_resolution_ns", header->time_resolution);
	json_bool(json, "redacted", header->redacted);
}

static void write_json_processes(const struct info_report *report, struct json *json)
{
	json_begin_array(json, "processes");
	for (size_t index = 0; index < MIN(report->images.count, report->top ?: SIZE_MAX);
	     index++) {
		uint32_t id = report->images.items[index];
		const struct image *image = catalog_image(report->catalog, id);
		const struct process_record *record = &report->inventory.images.items[id];
		json_begin_object(json, NULL);
		json_unsigned(json, "pid", image->pid);
		/* A forked process's command is its parent's, which its own title replaces. */
		bool is_replaced = image->origin == IMAGE_FORK && image->title;
		json_string_or_null(json, "command",
				    text_of(report, is_replaced ? image->title : image->command));
		json_string_or_null(json, "title", text_of(report, image->title));
		json_string_or_null(json, "executable", text_of(report, image->executable));
		json_unsigned_or_null(json, "parent_pid", image->parent_pid);
		json_string(json, "origin", origin_names[image->origin]);
		json_unsigned(json, "start_ns", image->start_time);
		json_unsigned(json, "events", record->events);
		json_bool(json, "exited", record->exited);
		exit_write_json(json, record->status_known, record->status);
		json_end_object(json);
	}
	json_end_array(json);
}

void info_report_write_json(const struct info_report *report)
{
	const struct playback *playback = report->playback;
	struct json json = json_begin_document(report->output->file);
	json_unsigned(&json, "format_version", playback->status->format_version);
	json_unsigned(&json, "duration_ns", playback_end(playback) - playback_start(playback));
	coverage_write_json(&report->coverage, &json);
	json_unsigned(&json, "late", report->inventory.late);
	json_unsigned(&json, "file_bytes", playback->status->bytes);
	write_json_recording(report, &json);
	write_json_processes(report, &json);
	module_list_write_json(report->catalog, &report->modules,
			       MIN(report->modules.count, report->top ?: SIZE_MAX), &json);

	json_begin_object(&json, "events");
	const struct event_kind_row *kind;
	for (unsigned index = 0; (kind = listed_kind(index)); index++) {
		if (kind->source != SOURCE_ALL)
			json_unsigned(&json, kind->name,
				      inventory_count(&report->inventory, kind->name));
	}
	json_end_object(&json);
	json_begin_object(&json, "stacks");
	json_unsigned(&json, "whole", report->inventory.whole_stacks);
	json_unsigned(&json, "cut", report->inventory.cut_stacks);
	json_end_object(&json);
	json_unsigned(&json, "checkpoint_blocks", report->inventory.checkpoint_blocks);

	json_begin_array(&json, "gaps");
	VECTOR_FOR_EACH(gap, &report->gaps) {
		json_begin_object(&json, NULL);
		json_unsigned(&json, "from_ns", (*gap)->gap_from);
		json_unsigned(&json, "to_ns", (*gap)->gap_to);
		json_string_or_null(&json, "reason", text_of(report, (*gap)->label));
		json_end_object(&json);
	}
	json_end_array(&json);
	scan_list_write_json(&report->scans, MIN(report->scans.list.count, report->top ?: SIZE_MAX),
			     &json);
	warnings_write_json(&report->warnings, &json);
	json_end_object(&json);
}

static void write_field(const struct info_report *report, const char *name, const char *text)
{
	if (*text)
		text_line(report->output->file, "  %-12s%s", name, text);
}

static void write_sources(const struct info_report *report)
{
	const struct trace_header *header = report->header;
	FILE *file = report->output->file;
	fprintf(file, "  %-12s", "sources");
	const char *separator = "";
	for (int bit = 0; source_names[bit]; bit++) {
		uint64_t source = header->sources & UINT64_C(1) << bit;
		if (!source)
			continue;
		fprintf(file, "%s%s", separator, source_names[bit]);
		separator = ", ";
		if (source == SOURCE_HEAP && header->heap_method)
			text_print(file, " via %s", text_of(report, header->heap_method));
		if (source == SOURCE_OFF_CPU && header->shortest_exact_wait)
			fprintf(file, " (waits under %s are sampled)",
				format_duration(header->shortest_exact_wait).text);
		if (source == SOURCE_CPU && header->cpu_period)
			text_print(file, " (%s, a sample every %s)",
				   text_of(report, header->cpu_event),
				   format_count(header->cpu_period).text);
		else if (source == SOURCE_CPU)
			text_print(file, " (%s at %" PRIu64 " Hz)",
				   text_of(report, header->cpu_event), header->cpu_frequency);
	}
	if (header->sample_interval)
		fprintf(file, "; one allocation kept per %s",
			format_size(header->sample_interval).text);
	putc('\n', file);
}

static void write_recording(const struct info_report *report)
{
	const struct trace_header *header = report->header;
	const struct trace_status *status = report->playback->status;
	FILE *file = report->output->file;
	fputs("\nRecording\n", file);
	write_field(report, "command", text_of(report, header->command));
	write_sources(report);
	write_field(report, "started", format_start(header).text);
	write_field(report, "ended", text_of(report, status->end_reason));
	write_field(report, "host", header->redacted ? "redacted" : text_of(report, header->host));
	VECTOR_FOR_EACH(label, &report->labels)
		text_line(file, "  %-12s%s=%s", "label", text_of(report, label->key),
			  text_of(report, label->value));
	if (header->kernel)
		text_line(file, "  %-12s%s %s", "kernel", text_of(report, header->kernel),
			  text_of(report, header->architecture));
	write_field(report, "recorder", text_of(report, header->recorder));
	fprintf(file, "  %-12s%s, format %" PRIu32 ", times to %s\n", "file",
		format_size(status->bytes).text, status->format_version,
		format_duration(header->time_resolution).text);
}

static void write_events(const struct info_report *report)
{
	const struct inventory *inventory = &report->inventory;
	FILE *file = report->output->file;
	fputs("\nEvents\n", file);
	const char *name;
	for (unsigned index = 0; (name = listed_kind_name(index)); index++) {
		if (inventory_count(inventory, name))
			fprintf(file, "  %-17s%15s\n", name,
				format_count(inventory_count(inventory, name)).text);
	}
	if (inventory->late)
		fprintf(file, "  %s of them came late\n", format_count(inventory->late).text);
	if (inventory->checkpoint_blocks)
		fprintf(file, "  %s live blocks come from a checkpoint\n",
			format_count(inventory->checkpoint_blocks).text);
	fprintf(file, "  stacks: %s whole, %s cut\n", format_count(inventory->whole_stacks).text,
		format_count(inventory->cut_stacks).text);
}

/* Writes a list's title, and returns how many of its rows to show. */
static size_t begin_list(const struct info_report *report, const char *title, size_t count)
{
	size_t shown = MIN(count, report->top ?: ROWS_SHOWN);
	if (shown < count)
		fprintf(report->output->file, "\n%s (the first %zu; all with --top %zu)\n", title,
			shown, count);
	else if (count)
		fprintf(report->output->file, "\n%s\n", title);
	return shown;
}

static void write_lists(const struct info_report *report)
{
	FILE *file = report->output->file;
	size_t shown = begin_list(report, "Processes", report->images.count);
	for (size_t index = 0; index < shown; index++) {
		uint32_t id = report->images.items[index];
		const struct image *image = catalog_image(report->catalog, id);
		const struct process_record *record = &report->inventory.images.items[id];
		const char *name = image_full_name(report->catalog, id);
		text_print(file, "  %-8" PRIu32 " %s (%s at %s", image->pid,
			   *name ? name : "an unknown program", origin_names[image->origin],
			   format_duration(image->start_time).text);
		if (record->exited)
			fprintf(file, ", exit at %s with %s",
				format_duration(record->end_time).text,
				format_exit(record->status_known, record->status).text);
		fputs(")\n", file);
	}
	shown = begin_list(report, "Modules", report->modules.count);
	module_list_write_text(report->catalog, &report->modules, shown, file);
	shown = begin_list(report, "Scans", report->scan_lines.list.count);
	scan_lines_write(&report->scan_lines, report->catalog, shown, file);
	shown = begin_list(report, "Gaps", report->gaps.count);
	for (size_t index = 0; index < shown; index++) {
		const struct incident *gap = report->gaps.items[index];
		text_line(file, "  %s to %s: %s", format_duration(gap->gap_from).text,
			  format_duration(gap->gap_to).text, text_of(report, gap->label));
	}
}

void info_report_write_text(const struct info_report *report)
{
	const struct output *output = report->output;
	output_print(output, STYLE_BOLD, "%s holds %s", report->playback->name,
		     format_counted(report->inventory.total, "event").text);
	headline_finish(&report->coverage, &report->warnings, output);
	write_recording(report);
	write_events(report);
	write_lists(report);
}
