/* The text of `reel holders`, as a section of the page. */
#include <string.h>

#include "analyzer/emit/markup.h"
#include "analyzer/views/html/report.h"
#include "analyzer/views/text/holder_report.h"

struct error *report_write_holders(const struct report *report, FILE *file)
{
	struct capture capture CLEANUP(capture_deinit) = { 0 };
	TRY(capture_begin(&capture));
	struct holder_report text CLEANUP(holder_report_deinit) = {
		.holders = &report->holders,
		.symbols = &report->playback->symbols,
		.output = &(struct output){ .file = capture.file },
		.top = report->rows,
		.omits_warnings = true,
	};
	TRY(holder_report_write_text(&text));
	TRY(capture_end(&capture));

	fputs("<h2>Who keeps the live memory</h2>\n", file);
	report_write_warnings(&report->holders.warnings, file);
	fputs("<pre class=\"card padded\">", file);
	/* Markup would escape a line break, as it must within a name. */
	for (char *rest = capture.text; rest && *rest;)
		MARKUP(file, "{}\n", strsep(&rest, "\n"));
	fputs("</pre>\n", file);
	return NULL;
}
