#include <inttypes.h>

#include "analyzer/emit/markup.h"
#include "analyzer/views/html/report.h"
#include "analyzer/views/text/lifetimes.h"

enum { PROCESSES_SHOWN = 200 };

static void write_fact(const char *title, const char *text, FILE *file)
{
	if (*text)
		MARKUP(file, "<tr><th scope=\"row\" class=\"left\">{}<td class=\"left\">{}</tr>\n",
		       title, text);
}

static void write_facts(const struct report *report, FILE *file)
{
	const struct catalog *catalog = report->playback->catalog;
	const struct trace_header *header = report->playback->header;
	const struct trace_status *status = report->playback->status;
	fputs("<div class=\"card padded\"><table>\n", file);
	write_fact("Trace", report->playback->name, file);
	write_fact("Started", format_start(header).text, file);
	write_fact("Length", format_duration(status->end_time - status->start_time).text, file);
	write_fact("Ended", catalog_string(catalog, status->end_reason), file);
	write_fact("Host", catalog_string(catalog, header->host), file);
	write_fact("Kernel", catalog_string(catalog, header->kernel), file);
	write_fact("Architecture", catalog_string(catalog, header->architecture), file);
	write_fact("Recorder", catalog_string(catalog, header->recorder), file);
	write_fact("Command", catalog_string(catalog, header->command), file);
	write_fact("Heap seen through", catalog_string(catalog, header->heap_method), file);
	write_fact("Events", format_count(report->census.total).text, file);
	write_fact("Events lost", format_count(report->coverage.lost).text, file);
	write_fact("Whole stacks", format_count(report->census.whole_stacks).text, file);
	write_fact("Cut stacks", format_count(report->census.cut_stacks).text, file);
	fputs("</table></div>\n", file);
}

static void write_processes(const struct report *report, FILE *file)
{
	const struct catalog *catalog = report->playback->catalog;
	size_t limit = report->rows ?: PROCESSES_SHOWN;
	size_t count = 0;
	fputs("<h3>Processes</h3><div class=\"card padded\"><table>\n"
	      "<tr><th>Pid<th class=\"left\">Command<th>From<th>Events<th>Exit</tr>\n",
	      file);
	for (uint32_t id = 1; id < report->census.images.count; id++) {
		const struct process_record *record = &report->census.images.items[id];
		const struct image *image = catalog_image(catalog, id);
		if (!census_lists(&report->census, id) || ++count > limit)
			continue;
		fprintf(file, "<tr><td>%" PRIu32, image->pid);
		MARKUP(file, "<td class=\"left\"><code>{}</code><td>{}<td>{}<td>{}</tr>\n",
		       image_full_name(catalog, id), format_duration(image->start_time).text,
		       format_count(record->events).text,
		       record->exited ? format_exit(record->status_known, record->status).text
				      : "");
	}
	fputs("</table></div>\n", file);
	if (count > limit)
		fprintf(file,
			"<p class=\"faint\">And %s more: <code>--top</code> lists them.</p>\n",
			format_count(count - limit).text);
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
	fputs("<h2>How this was recorded</h2>\n<ul class=\"warnings\">\n", file);
	for (size_t index = 0; index < ARRAY_LENGTH(absences); index++) {
		if (!(report->playback->header->sources & absences[index].source))
			fprintf(file, "<li>%s</li>\n", absences[index].advice);
	}
	fputs("</ul>\n", file);
	write_facts(report, file);
	write_processes(report, file);
	return NULL;
}
