#include <inttypes.h>
#include <string.h>

#include "analyzer/emit/markup.h"
#include "analyzer/views/html/report.h"
#include "analyzer/views/text/finding_words.h"
#include "analyzer/views/text/scan_words.h"

enum { FINDINGS_SHOWN = 200, FINDINGS_OPENED = 1, STACKS_SHOWN = 5 };

static void write_stack(const struct symbols *symbols, uint32_t call, FILE *file)
{
	fputs("<ol>\n", file);
	CALL_FOR_EACH(node, symbols, call) {
		const struct place *place = symbols_place(symbols, node->place);
		const struct function *function = call_function(symbols, node);
		const char *path =
			place->line ? symbols_string(symbols, place->file) : function->module_path;
		MARKUP(file, "<li title=\"{}\">{} <span title=\"{}\">{}", function->name,
		       call_is_bare(symbols, node) ? "" : ABBREVIATED(function->name), path,
		       place->line ? place_file_name(symbols, place) : function->module_name);
		if (place->line)
			fprintf(file, ":%" PRIu32, place->line);
		else
			fprintf(file, "+0x%" PRIx64, place->address);
		fputs(place->inlined ? " (inlined)" : "", file);
		fputs(node->guessed ? " (guessed)" : "", file);
		uint32_t times = 1;
		for (; symbols_call(symbols, node->parent)->place == node->place &&
		       symbols_call(symbols, node->parent)->guessed == node->guessed;
		     times++)
			node = symbols_call(symbols, node->parent);
		if (times > 1)
			fprintf(file, ", %" PRIu32 " times", times);
		fputs("</span></li>\n", file);
	}
	if (symbols_call(symbols, call)->cut)
		fputs("<li>" CUT_STACK_NAME "</li>", file);
	else if (call == CALL_EMPTY)
		fputs("<li>" EMPTY_STACK_NAME "</li>", file);
	fputs("</ol>", file);
}

static void write_site(const struct profile *leaks, const struct profile_entry *entry, FILE *file)
{
	const struct catalog *catalog = leaks->playback->catalog;
	fprintf(file, "<p>%s in %s, oldest %s", format_size(entry->value).text,
		format_counted(entry->count, spaces[leaks->space].noun).text,
		format_duration(entry->oldest_age).text);
	if (entry->image && !playback_sole_image(leaks->playback)) {
		fprintf(file, ", pid %" PRIu32 " ", catalog_image(catalog, entry->image)->pid);
		markup_put(file, image_short_name(catalog, entry->image));
	}
	fputs("</p>\n", file);
	write_stack(leaks->symbols, entry->call, file);
}

static void write_tags(const struct finding *finding, FILE *file)
{
	if (finding_is_alarming(finding) || finding_is_held(finding) ||
	    verdict_trend(&finding->verdict) != TREND_UNKNOWN)
		fprintf(file, " <span class=\"tag%s\">%s</span>",
			finding_is_alarming(finding) ? " growing" : "",
			finding_state(finding).text);
	if (finding->uncertain)
		fputs(" <span class=\"tag uncertain\">uncertain</span>", file);
}

static struct error *write_scan(const struct profile *leaks, const struct finding *finding,
				FILE *file)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	finding_put_scan(leaks, finding, &text);
	if (text.size && finding->parts.count > 1)
		buffer_printf(&text, "; ");
	finding_put_parts(leaks, finding, &text);
	TRY(buffer_check(&text));
	if (text.size)
		MARKUP(file, "<p class=\"reason\">{}</p>\n", (const char *)text.bytes);
	return NULL;
}

static struct error *write_unrecorded(const struct profile *leaks, FILE *file)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	profile_put_unrecorded(leaks, &text);
	for (size_t index = 0; index < MIN(leaks->unrecorded_losses.count, STACKS_SHOWN); index++) {
		const struct holder *loss = &leaks->unrecorded_losses.items[index];
		buffer_printf(&text, "%s %s in ", index ? ";" : ":",
			      format_size(loss->unrecorded.bytes).text);
		unrecorded_loss_put(leaks->symbols, loss, &text);
	}
	TRY(buffer_check(&text));
	if (text.size)
		MARKUP(file, "<p>{}.</p>\n", (const char *)text.bytes);
	return NULL;
}

static struct error *write_finding(const struct profile *leaks, size_t index, bool is_open,
				   FILE *file)
{
	const struct finding *finding = &leaks->findings.items[index];
	struct buffer callers CLEANUP(buffer_deinit) = { 0 };
	struct buffer size CLEANUP(buffer_deinit) = { 0 };
	finding_put_callers(leaks, finding, &callers);
	finding_put_size(leaks, finding, &size);
	TRY(buffer_check(&callers) ?: buffer_check(&size));

	uint64_t bytes = finding->bytes + finding->verdict.freed_at_shutdown;
	fprintf(file,
		"<details class=\"site card\"%s><summary><span class=\"faint\">%zu</span><b>%s</b>",
		is_open ? " open" : "", index + 1, format_size(bytes).text);
	report_write_share(bytes, leaks->value + leaks->freed_at_shutdown, file);
	struct frame_words words = frame_words_of(leaks->symbols, finding->call);
	MARKUP(file, "<code><b>{}</b> {} {}</code><span class=\"facts\">", words.name.text,
	       words.place.text, callers.size ? (const char *)callers.bytes : "");
	write_tags(finding, file);
	MARKUP(file, "</span></summary><p class=\"reason\">{}: {}</p>\n",
	       size.size ? (const char *)size.bytes : "", verdict_reason(&finding->verdict).text);
	TRY(write_scan(leaks, finding, file));
	for (size_t site = 0; site < MIN(finding->sites.count, STACKS_SHOWN); site++)
		write_site(leaks, &leaks->entries.items[finding->sites.items[site]], file);
	if (!finding->sites.count)
		write_stack(leaks->symbols, finding->whole_call, file);
	else if (finding->sites.count > STACKS_SHOWN)
		fprintf(file, "<p>And %s.</p>",
			format_counted(finding->sites.count - STACKS_SHOWN, "more site").text);
	fputs("</details>\n", file);
	return NULL;
}

struct error *report_write_findings(const struct profile *leaks, size_t count, FILE *file)
{
	for (size_t index = 0; index < MIN(count, leaks->findings.count); index++)
		TRY(write_finding(leaks, index, index < FINDINGS_OPENED, file));
	return NULL;
}

struct error *report_write_leaks(const struct report *report, FILE *file)
{
	const struct profile *leaks = report->profiles[COST_LEAKED];
	size_t shown = MIN(leaks->findings.count, report->rows ?: FINDINGS_SHOWN);
	fputs("<div class=\"bar\">", file);
	TRY(report_write_verdict(leaks, file));
	if (shown)
		fputs("<output class=\"faint\"></output><input id=\"site-filter\" type=\"search\" "
		      "class=\"needs-script\" placeholder=\"Filter by any frame\" "
		      "aria-label=\"Filter the findings\">",
		      file);
	fputs("</div>\n", file);
	report_write_warnings(&leaks->warnings, file);
	TRY(report_write_findings(leaks, shown, file));
	TRY(write_unrecorded(leaks, file));

	uint64_t rest = 0;
	for (size_t index = shown; index < leaks->findings.count; index++)
		rest += leaks->findings.items[index].bytes;
	size_t hidden = leaks->findings.count - shown;
	if (hidden)
		fprintf(file,
			"<p class=\"faint\">And %s in %s: the <a "
			"href=\"#/flames/leaked\">flame graph</a> has them all, and "
			"<code>--top</code> lists more.</p>\n",
			format_size(rest).text, format_counted(hidden, "more place").text);
	return NULL;
}
