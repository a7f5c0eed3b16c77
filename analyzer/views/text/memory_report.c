#include "analyzer/views/text/memory_report.h"

#include "analyzer/emit/text.h"
#include "analyzer/views/text/caveats.h"
#include "analyzer/views/text/figures.h"
#include "analyzer/views/text/memory_words.h"
#include "analyzer/views/text/stack_output.h"
#include "common/units.h"

enum { SITES_SHOWN = 3 };

static int64_t site_change(const struct memory_site *site)
{
	return (int64_t)(site->bytes - site->start_bytes);
}

static void write_json_section(const struct memory_report *report, struct json *json,
			       const struct memory_section *section)
{
	size_t count;
	const struct memory_site *sites =
		memory_sites_of(&report->explanation, section->part, &count);
	json_begin_array(json, section->key);
	for (size_t index = 0; index < MIN(count, report->top ?: SIZE_MAX); index++) {
		const struct memory_site *site = &sites[index];
		json_begin_object(json, NULL);
		json_unsigned(json, "bytes", site->bytes);
		json_signed_if_known(json, "change",
				     report->summary.has_change && site->part != PART_HEAP_OVERHEAD,
				     site_change(site));
		json_unsigned(json, section->count_key, site->count);
		json_unsigned(json, "size", site->size);
		stack_write_json(json, report->symbols, site->call);
		json_end_object(json);
	}
	json_end_array(json);
}

void memory_report_write_json(const struct memory_report *report)
{
	const struct memory_summary *summary = &report->summary;
	bool is_known = summary->end.processes;
	struct json json = json_begin_document(report->output->file);
	json_unsigned_if_known(&json, "rss_bytes", is_known, summary->end.rss);
	json_signed_if_known(&json, "rss_change", summary->has_change, memory_rss_change(summary));
	json_begin_object(&json, "parts");
	for (int part = 0; part < PART_COUNT; part++) {
		json_begin_object(&json, memory_parts[part].key);
		json_unsigned_if_known(&json, "bytes", is_known, summary->end.parts[part]);
		json_signed_if_known(&json, "change", summary->has_change,
				     memory_change(summary, part));
		json_end_object(&json);
	}
	json_end_object(&json);
	json_unsigned(&json, "processes", summary->end.processes);
	json_unsigned_if_known(&json, "measured_ns", is_known, summary->measured_at);
	json_unsigned_if_known(&json, "change_from_ns", summary->has_change, summary->change_from);
	json_unsigned_if_known(&json, "running_threads", summary->is_divided,
			       summary->running_threads);
	json_unsigned_if_known(&json, "ended_threads", summary->is_divided,
			       report->explanation.ended_threads);
	coverage_write_json(&report->coverage, &json);
	json_bool(&json, "uncertain", report->coverage.uncertain);
	warnings_write_json(&report->explanation.warnings, &json);
	for (size_t index = 0; index < MEMORY_SECTIONS; index++)
		write_json_section(report, &json, &memory_sections[index]);
	json_end_object(&json);
}

static struct unit_text change_column(const struct memory_summary *summary, const char *change)
{
	struct unit_text column = { 0 };
	if (summary->has_change)
		snprintf(column.text, sizeof(column.text), " %11.11s", change);
	return column;
}

static void write_parts(const struct memory_report *report)
{
	const struct memory_summary *summary = &report->summary;
	FILE *file = report->output->file;
	fprintf(file, "\n%10s%s\n", "resident", change_column(summary, "change").text);
	for (int part = 0; part < PART_COUNT; part++) {
		struct unit_text change = format_change(memory_change(summary, part));
		if (memory_has_part(summary, part))
			fprintf(file, "%10s%s  %s\n", format_size(summary->end.parts[part]).text,
				change_column(summary, change.text).text, memory_parts[part].name);
	}
	output_print(report->output, STYLE_BOLD, "%10s%s  RSS", format_size(summary->end.rss).text,
		     change_column(summary, format_change(memory_rss_change(summary)).text).text);
	memory_write_basis(summary, file);
	putc('\n', file);
}

static struct error *write_section(const struct memory_report *report,
				   const struct memory_section *section)
{
	FILE *file = report->output->file;
	size_t count;
	const struct memory_site *sites =
		memory_sites_of(&report->explanation, section->part, &count);
	if (!report->top)
		count = memory_count_notable(&report->summary, sites, count);
	size_t shown = MIN(count, report->top ?: SITES_SHOWN);
	if (!shown)
		return NULL;
	fprintf(file, "\n%s", section->title);
	if (section->part == PART_STACKS && report->explanation.ended_threads)
		fprintf(file, " (%s ended, and may never have been joined)",
			format_counted(report->explanation.ended_threads, "thread").text);
	fputs(":\n", file);
	for (const struct memory_site *site = sites; site < sites + shown; site++) {
		bool pins = site->part == PART_HEAP_OVERHEAD;
		fprintf(file, "%10s %11s  %s %s of %s\n%24s", format_size(site->bytes).text,
			pins ? "" : format_change(site_change(site)).text, pins ? "by" : "in",
			format_counted(site->count, section->noun).text,
			format_size(site->size).text, "");
		struct buffer origin CLEANUP(buffer_deinit) = { 0 };
		memory_put_origin(&report->own, site->call, &origin);
		TRY(buffer_check(&origin));
		text_line(file, "%s", (const char *)origin.bytes);
	}
	if (shown < count)
		fprintf(file, "%24s... and %s: see them with --top %zu\n", "",
			format_counted(count - shown, "more site").text, count);
	return NULL;
}

struct error *memory_report_write_text(const struct memory_report *report)
{
	const struct buffer *headline = &report->headline;
	output_print(report->output, STYLE_BOLD, "%s",
		     headline->size ? (const char *)headline->bytes : "The RSS is unknown");
	headline_finish(&report->coverage, &report->explanation.warnings, report->output);
	if (!report->summary.end.processes)
		return NULL;
	write_parts(report);
	for (size_t index = 0; index < MEMORY_SECTIONS; index++)
		TRY(write_section(report, &memory_sections[index]));
	return NULL;
}
