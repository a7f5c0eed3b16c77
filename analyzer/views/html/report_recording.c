/* The tab on the recording itself. Its tables have few columns, so that they fit a phone. */
#include <inttypes.h>

#include "analyzer/emit/markup.h"
#include "analyzer/playback/image_names.h"
#include "analyzer/views/html/report.h"
#include "analyzer/views/text/lifetimes.h"
#include "analyzer/views/text/module_list.h"

enum { ROWS_SHOWN = 200 };

#define ROW_HEAD "<tr><th scope=\"row\" class=\"left\">"
#define CELL "<td class=\"left\">"

static void write_fact(const char *title, const char *text, FILE *file)
{
	if (*text)
		MARKUP(file, ROW_HEAD "{}" CELL "{}</tr>\n", title, text);
}

static size_t row_limit(const struct report *report)
{
	return report->rows ?: ROWS_SHOWN;
}

static void begin_table(const char *id, const char *title, FILE *file)
{
	MARKUP(file, "<h3>{}</h3><div class=\"card padded\"><table id=\"recording-{}\">\n", title,
	       id);
}

static void end_table(size_t rows_left_out, FILE *file)
{
	fputs("</table></div>\n", file);
	if (rows_left_out)
		fprintf(file,
			"<p class=\"faint\">And %s more: <code>--top</code> lists them.</p>\n",
			format_count(rows_left_out).text);
}

static size_t beyond_limit(const struct report *report, size_t count)
{
	return count - MIN(count, row_limit(report));
}

static void write_state_of_file(const struct trace_status *status, FILE *file)
{
	fputs(ROW_HEAD "File" CELL, file);
	if (status->damaged_places)
		MARKUP(file, "damaged in {} ({})",
		       format_counted(status->damaged_places, "place").text, status->first_damage);
	if (!status->ended)
		fprintf(file, "%scut short after %s", status->damaged_places ? ", and " : "",
			format_duration(status->end_time).text);
	if (trace_is_whole(status))
		fputs("whole", file);
	if (status->start_time)
		fprintf(file, "; it holds the events from %s on",
			format_duration(status->start_time).text);
	if (status->continues)
		fputs("; the recording goes on in a file that was not given", file);
	fputs("</tr>\n", file);
}

static bool lacks_lines(const struct module_row *row)
{
	return row->symbols.source < SYMBOLS_GO_TABLE || row->symbols.problem;
}

static void write_state_of_symbols(const module_list *modules, FILE *file)
{
	uint64_t lacking = 0;
	uint64_t nameless = 0;
	VECTOR_FOR_EACH(row, modules) {
		lacking += lacks_lines(row);
		nameless += row->nameless;
	}
	fputs(ROW_HEAD "Symbols missing" CELL, file);
	if (lacking)
		fprintf(file, "lines in %s of %s%s", format_count(lacking).text,
			format_counted(modules->count, "module").text, nameless ? "; " : "");
	if (nameless)
		fprintf(file, "the name of %s", format_counted(nameless, "frame").text);
	fputs(lacking || nameless ? "</tr>\n" : "none</tr>\n", file);
}

static void write_completeness(const struct report *report, const gap_list *gaps,
			       const module_list *modules, FILE *file)
{
	const struct playback *playback = report->playback;
	const struct inventory *inventory = &report->inventory;
	uint64_t start = playback_start(playback);
	begin_table("completeness", "How complete it is", file);
	write_state_of_file(playback->status, file);
	if (gaps->count)
		MARKUP(file, ROW_HEAD "Gaps" CELL "{} of {}, in {}</tr>\n",
		       format_duration(gap_list_duration(gaps, start)).text,
		       format_duration(playback_end(playback) - start).text,
		       format_counted(gaps->count, "gap").text);
	else
		write_fact("Gaps", "none", file);
	write_fact("Events", format_count(inventory->total).text, file);

	/* The recorder counts only what it drops. */
	bool is_cut = playback_stops_early(playback);
	const char *uncounted = gaps->count && is_cut ? "in the gaps and after the cut"
				: gaps->count	      ? "in the gaps"
				: is_cut	      ? "after the cut"
						      : NULL;
	fputs(ROW_HEAD "Events lost" CELL, file);
	if (report->coverage.lost || !uncounted)
		fprintf(file, "%s%s", format_count(report->coverage.lost).text,
			uncounted ? ", and " : "");
	if (uncounted)
		fprintf(file, "an unknown number %s", uncounted);
	fputs("</tr>\n", file);
	if (inventory->late)
		write_fact("Events that came late", format_count(inventory->late).text, file);
	write_fact("Whole stacks", format_count(inventory->whole_stacks).text, file);
	write_fact("Cut stacks", format_count(inventory->cut_stacks).text, file);
	if (modules->count)
		write_state_of_symbols(modules, file);
	end_table(0, file);
}

/* Ends a row with the incident's reason, and its sources if the trace has others too. */
static void write_reason(const struct playback *playback, const struct incident *incident,
			 FILE *file)
{
	MARKUP(file, CELL "{}",
	       incident->label ? catalog_string(playback->catalog, incident->label)
			       : "no reason was recorded");
	unsigned recorded = playback->header->sources;
	for (int bit = 0; source_names[bit] && recorded & ~incident->sources; bit++) {
		if (recorded & incident->sources & 1U << bit)
			fprintf(file, " <span class=\"tag\">%s</span>", source_names[bit]);
	}
	fputs("</tr>\n", file);
}

static void write_gaps(const struct report *report, const gap_list *gaps, FILE *file)
{
	begin_table("gaps", "Gaps, in which events went unseen", file);
	for (size_t index = 0; index < MIN(gaps->count, row_limit(report)); index++) {
		const struct incident *gap = gaps->items[index];
		MARKUP(file, ROW_HEAD "{} to {}", format_duration(gap->gap_from).text,
		       format_duration(gap->gap_to).text);
		write_reason(report->playback, gap, file);
	}
	end_table(beyond_limit(report, gaps->count), file);
}

static void write_losses(const struct report *report, FILE *file)
{
	const struct intern_table *incidents = &report->playback->incidents;
	size_t count = 0;
	begin_table("losses", "Events that were dropped", file);
	for (uint32_t id = 0; id < incidents->count; id++) {
		const struct incident *loss = intern_table_row(incidents, id);
		if (!loss->lost || loss->before_window || ++count > row_limit(report))
			continue;
		MARKUP(file, ROW_HEAD "{}", format_counted(loss->lost, "event").text);
		write_reason(report->playback, loss, file);
	}
	end_table(beyond_limit(report, count), file);
}

static void write_module(const struct catalog *catalog, const struct module_row *row, FILE *file)
{
	MARKUP(file, ROW_HEAD "<code>{}</code><br>{}",
	       module_short_name(catalog, catalog_module(catalog, row->module)),
	       format_counted(row->frames, "frame").text);
	if (row->nameless)
		fprintf(file, ", %s without a name", format_count(row->nameless).text);
	MARKUP(file, CELL "{}<code>{}</code>", module_row_source(row),
	       catalog_string(catalog, row->symbols.path));
	if (row->symbols.problem)
		MARKUP(file, "<br><b>{}</b>", catalog_string(catalog, row->symbols.problem));
	if (row->symbols.advice)
		MARKUP(file, "<br><span class=\"faint\">For lines, {}.</span>",
		       catalog_string(catalog, row->symbols.advice));
	fputs("</tr>\n", file);
}

static void write_modules(const struct report *report, const module_list *modules, FILE *file)
{
	size_t count = 0;
	begin_table("symbols", "Symbols", file);
	/* Those that lack lines come first. */
	for (int lacking = 1; lacking >= 0; lacking--) {
		VECTOR_FOR_EACH(row, modules) {
			if (lacks_lines(row) == lacking && ++count <= row_limit(report))
				write_module(report->playback->catalog, row, file);
		}
	}
	end_table(beyond_limit(report, count), file);
}

static void write_facts(const struct report *report, FILE *file)
{
	const struct catalog *catalog = report->playback->catalog;
	const struct trace_header *header = report->playback->header;
	const struct trace_status *status = report->playback->status;
	fputs("<div class=\"card padded\"><table id=\"recording-facts\">\n", file);
	write_fact("Trace", report->playback->name, file);
	write_fact("Started", format_start(header).text, file);
	write_fact("Length", format_duration(status->end_time - status->start_time).text, file);
	write_fact("Ended", catalog_string(catalog, status->end_reason), file);
	write_fact("Host", header->redacted ? "redacted" : catalog_string(catalog, header->host),
		   file);
	write_fact("Kernel", catalog_string(catalog, header->kernel), file);
	write_fact("Architecture", catalog_string(catalog, header->architecture), file);
	write_fact("Recorder", catalog_string(catalog, header->recorder), file);
	write_fact("Command", catalog_string(catalog, header->command), file);
	write_fact("Heap seen through", catalog_string(catalog, header->heap_method), file);
	end_table(0, file);
}

static void write_processes(const struct report *report, FILE *file)
{
	const struct catalog *catalog = report->playback->catalog;
	size_t count = 0;
	begin_table("processes", "Processes", file);
	fputs("<tr><th>Pid<th class=\"left\">Command<th>Exit</tr>\n", file);
	for (uint32_t id = 1; id < report->inventory.images.count; id++) {
		const struct process_record *record = &report->inventory.images.items[id];
		const struct image *image = catalog_image(catalog, id);
		if (!inventory_lists(&report->inventory, id) || ++count > row_limit(report))
			continue;
		fprintf(file, "<tr><td>%" PRIu32, image->pid);
		MARKUP(file,
		       CELL
		       "<code>{}</code><br><span class=\"faint\">from {}, {}</span><td>{}</tr>\n",
		       image_full_name(catalog, id), format_duration(image->start_time).text,
		       format_counted(record->events, "event").text,
		       record->exited ? format_exit(record->status_known, record->status).text
				      : "");
	}
	end_table(beyond_limit(report, count), file);
}

struct error *report_write_recording(const struct report *report, FILE *file)
{
	static const struct {
		unsigned source;
		const char *advice;
	} absences[] = {
		{ SOURCE_HEAP, "The heap was not recorded: <code>--heap</code> adds it." },
		{ SOURCE_KMEM, "Kernel memory was not recorded: <code>--kmem</code> adds it." },
		{ SOURCE_CPU, "CPU samples were not recorded: <code>--cpu</code> adds them." },
		{ SOURCE_OFF_CPU, "Waits were not recorded: <code>--off-cpu</code> adds them." },
		{ SOURCE_COUNTERS, "Counters were not recorded: <code>--count</code> and "
				   "<code>--counters</code> add them." },
	};
	gap_list gaps CLEANUP(vector_deinit) = { 0 };
	module_list modules CLEANUP(vector_deinit) = { 0 };
	TRY(coverage_list_gaps(report->playback, SOURCE_ALL, false, &gaps));
	TRY(module_list_gather(report->playback, false, &modules));

	fputs("<h2>How this was recorded</h2>\n<ul class=\"warnings\">\n", file);
	for (size_t index = 0; index < ARRAY_LENGTH(absences); index++) {
		if (!(report->playback->header->sources & absences[index].source))
			fprintf(file, "<li>%s</li>\n", absences[index].advice);
	}
	fputs("</ul>\n", file);
	write_facts(report, file);
	write_completeness(report, &gaps, &modules, file);
	if (gaps.count)
		write_gaps(report, &gaps, file);
	if (report->coverage.lost)
		write_losses(report, file);
	if (modules.count)
		write_modules(report, &modules, file);
	write_processes(report, file);
	return NULL;
}
