/* The first tab: the verdict, each cost's total, the main charts, and where to look. */
#include "analyzer/emit/markup.h"
#include "analyzer/views/html/report.h"
#include "analyzer/views/text/figures.h"

enum { SUMMARY_FINDINGS = 3, SUMMARY_FUNCTIONS = 5 };

static void begin_figure(enum cost cost, bool is_estimated, struct unit_text value, FILE *file)
{
	MARKUP(file,
	       "<a class=\"card\" href=\"#/flames/{}\"><span>{}</span><b>{}{}</b>"
	       "<span>",
	       cost_name(cost), cost_rows[cost].title, is_estimated ? "~" : "", value.text);
}

static void end_figure(bool is_uncertain, FILE *file)
{
	fputs(is_uncertain ? ", uncertain</span></a>\n" : "</span></a>\n", file);
}

static void write_figure(const struct profile *profile, FILE *file)
{
	begin_figure(profile->cost, profile->estimated, profile_format(profile, profile->value),
		     file);
	if (cost_has_waits(profile->cost))
		fprintf(file, "in %s", format_counted(profile->threads.count, "thread").text);
	else if (!cost_rows[profile->cost].is_memory)
		MARKUP(file, "{}{}in {}", profile->unit == UNIT_COUNT ? profile->unit_name : "",
		       profile->unit == UNIT_COUNT ? " " : "",
		       format_counted(profile->count, "sample").text);
	else if (profile->cost == COST_GROWING)
		fprintf(file, "by %s", format_rate(profile->growth).text);
	else
		fprintf(file, "at %s", format_counted(profile->entries.count, "site").text);
	end_figure(profile->uncertain, file);
}

static void write_heap_figure(const struct report *report, enum cost cost, FILE *file)
{
	const struct heap *heap = report->ledgers->analysis->heap;
	struct unit_text (*format)(uint64_t) =
		cost_rows[cost].unit == UNIT_BYTES ? format_size : format_count;
	double value = cost == COST_PEAK	  ? (double)heap->peak_bytes
		       : cost == COST_ALLOCATED	  ? (double)heap->allocated.bytes
		       : cost == COST_ALLOCATIONS ? heap->allocated.blocks
						  : heap->temporary.blocks;
	begin_figure(cost, heap->sample_interval, format(round_unsigned(value)), file);
	uint64_t span = playback_end(report->playback) - playback_start(report->playback);
	if (cost == COST_PEAK)
		fprintf(file, "at %s", format_duration(heap->peak_time).text);
	else if (span)
		fprintf(file, "%s/s", format(round_unsigned(value * SECOND / (double)span)).text);
	end_figure(report->profiles[COST_LEAKED]->uncertain, file);
}

/* These repeat the headline, which also counts the blocks that no flame graph has. */
static void write_scan_figures(const struct report *report, const struct profile *leaks, FILE *file)
{
	MARKUP(file, "<a class=\"card\" href=\"{}\"><span>Lost</span><b>{}{}</b><span>in {}",
	       report->profiles[COST_LOST] ? "#/flames/lost" : "#leaks",
	       leaks->is_loss_estimated ? "~" : "", format_size(leaks->lost.bytes).text,
	       format_counted(leaks->lost.blocks, "block").text);
	end_figure(leaks->uncertain, file);
	if (!profile_held(leaks))
		return;
	MARKUP(file,
	       "<a class=\"card\" href=\"#holders\"><span>Held</span><b>{}{}</b><span>in "
	       "{} blocks",
	       leaks->estimated ? "~" : "", format_size(profile_held(leaks)).text,
	       leaks->estimated ? "recorded" : "live");
	end_figure(leaks->uncertain, file);
}

static void write_figures(const struct report *report, FILE *file)
{
	const struct profile *leaks = report->profiles[COST_LEAKED];
	bool has_scan = leaks && profile_has_scan(leaks);
	fputs("<div class=\"figures\">\n", file);
	if (has_scan)
		write_scan_figures(report, leaks, file);
	for (int cost = 0; cost < COST_COUNT; cost++) {
		bool is_said = has_scan && (cost == COST_LOST ||
					    (cost == COST_LEAKED && classes_held(&leaks->classes)));
		if (!report_has_cost(report, cost) || is_said)
			continue;
		if (report->profiles[cost])
			write_figure(report->profiles[cost], file);
		else
			write_heap_figure(report, cost, file);
	}
	if (!report->profiles[report->lead])
		report_write_counter_figures(&report->counters, file);
	fputs("</div>\n", file);
}

static void write_counted(const struct report *report, FILE *file)
{
	const struct counter_summary *summary = &report->counters;
	if (summary->functions.count)
		MARKUP(file, "<h2>{} of {}</h2>\n", format_counted(summary->calls, "call").text,
		       summary->functions.count == 1
			       ? summary->functions.items->function->name
			       : format_counted(summary->functions.count, "counted function").text);
	else if (summary->target.counters.count)
		fprintf(file, "<h2>%s of the whole target</h2>\n",
			format_counted(summary->target.counters.count, "counter").text);
	else
		fprintf(file, "<h2>%s</h2>\n",
			format_counted(report->inventory.total, "event").text);
}

struct error *report_write_summary(const struct report *report, FILE *file)
{
	const struct profile *leaks = report->profiles[COST_LEAKED];
	const struct profile *lead = report->profiles[report->lead];
	fputs("<div class=\"of-whole\">", file);
	if (!lead)
		write_counted(report, file);
	else
		TRY(lead == leaks ? report_write_verdict(leaks, file)
				  : report_write_heading(lead, file));
	if (report->memory_headline.size)
		MARKUP(file, "<p>{}. <a href=\"#memory\">See its parts.</a></p>\n",
		       (const char *)report->memory_headline.bytes);
	fputs("</div>\n", file);
	report_write_warnings(&report->warnings, file);
	write_figures(report, file);
	report_write_charts(report, true, file);

	fputs("<div class=\"replaced\">\n", file);
	if (leaks && leaks->findings.count) {
		fputs("<h3>Where to look first</h3>\n", file);
		TRY(report_write_findings(leaks, SUMMARY_FINDINGS, file));
	}
	if (lead && lead != leaks)
		TRY(report_write_functions(lead, SUMMARY_FUNCTIONS, file));
	fputs("</div>\n", file);
	return NULL;
}
