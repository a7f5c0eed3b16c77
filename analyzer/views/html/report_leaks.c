/* The findings as they read without scripts, each with its largest stack. */
#include "analyzer/emit/markup.h"
#include "analyzer/views/html/fleet_page.h"
#include "analyzer/views/html/report.h"
#include "analyzer/views/text/finding_words.h"
#include "analyzer/views/text/scan_words.h"

enum { FINDINGS_SHOWN = 50, FRAMES_SHOWN = 20, LOSSES_SHOWN = 5 };

static void write_stack(const struct symbols *symbols, uint32_t call, FILE *file)
{
	fputs("<ol>\n", file);
	for (int shown = 0; call > CALL_CUT && shown < FRAMES_SHOWN; shown++) {
		struct frame_words words = frame_words_of(symbols, call);
		MARKUP(file, "<li>{} <span>{}</span></li>\n", words.name.text, words.place.text);
		call = symbols_call(symbols, call)->parent;
	}
	fputs(call ? "<li>&hellip;</li></ol>" : "</ol>", file);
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
	for (size_t index = 0; index < MIN(leaks->unrecorded_losses.count, LOSSES_SHOWN); index++) {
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

static struct error *write_finding(const struct profile *leaks, size_t index, FILE *file)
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
		index ? "" : " open", index + 1, format_size(bytes).text);
	report_write_share(bytes, leaks->value + leaks->freed_at_shutdown, file);
	struct frame_words words = frame_words_of(leaks->symbols, finding->call);
	MARKUP(file, "<code><b>{}</b> {} {}</code><span class=\"facts\">", words.name.text,
	       words.place.text, callers.size ? (const char *)callers.bytes : "");
	write_tags(finding, file);
	MARKUP(file, "</span></summary><div><p class=\"reason\">{}: {}</p>\n",
	       size.size ? (const char *)size.bytes : "", verdict_reason(&finding->verdict).text);
	TRY(write_scan(leaks, finding, file));
	if (profile_is_merged(leaks))
		TRY(fleet_page_write_spread(leaks, finding, file));
	write_stack(leaks->symbols, finding->call, file);
	fputs("</div></details>\n", file);
	return NULL;
}

struct error *report_write_findings(const struct profile *leaks, size_t count, FILE *file)
{
	for (size_t index = 0; index < MIN(count, leaks->findings.count); index++)
		TRY(write_finding(leaks, index, file));
	return NULL;
}

struct error *report_write_leak_list(const struct profile *leaks, uint64_t rows, FILE *file)
{
	size_t shown = MIN(leaks->findings.count, rows ?: FINDINGS_SHOWN);
	fputs("<div class=\"replaced\">", file);
	TRY(report_write_verdict(leaks, file));
	report_write_warnings(&leaks->warnings, file);
	TRY(report_write_findings(leaks, shown, file));
	uint64_t rest = 0;
	for (size_t index = shown; index < leaks->findings.count; index++)
		rest += leaks->findings.items[index].bytes;
	size_t hidden = leaks->findings.count - shown;
	if (hidden)
		fprintf(file, "<p>And %s in %s, which <code>--top</code> lists.</p>\n",
			format_size(rest).text, format_counted(hidden, "more place").text);
	fputs("</div>\n<div class=\"of-whole\">", file);
	TRY(write_unrecorded(leaks, file));
	fputs("</div>\n", file);
	return NULL;
}

struct error *report_write_leaks(const struct report *report, FILE *file)
{
	return report_write_leak_list(report->profiles[COST_LEAKED], report->rows, file);
}
