#include "analyzer/views/html/report.h"

#include "analyzer/emit/markup.h"
#include "analyzer/views/html/assets.h"
#include "analyzer/views/text/finding_words.h"
#include "analyzer/views/text/profile_output.h"

enum { SUMMARY_FINDINGS = 3 };

void report_write_warnings(const struct warnings *warnings, FILE *file)
{
	if (!warnings->list.count)
		return;
	fputs("<ul class=\"warnings\">\n", file);
	VECTOR_FOR_EACH(warning, &warnings->list)
		MARKUP(file,
		       warning->level == WARNING_LOUD ? "<li class=\"loud\">Warning: {}</li>\n"
						      : "<li>Note: {}</li>\n",
		       warning->text);
	fputs("</ul>\n", file);
}

typedef struct error *headline_maker(const struct profile *profile, struct buffer *text);

static struct error *write_headline(const struct profile *profile, headline_maker *make, FILE *file)
{
	struct buffer headline CLEANUP(buffer_deinit) = { 0 };
	TRY(make(profile, &headline));
	MARKUP(file, "<h2>{}{}</h2>\n", (const char *)headline.bytes,
	       profile->uncertain ? " (uncertain)" : "");
	return NULL;
}

struct error *report_write_heading(const struct profile *profile, FILE *file)
{
	return write_headline(profile, profile_headline, file);
}

struct error *report_write_verdict(const struct profile *leaks, FILE *file)
{
	return write_headline(leaks, findings_headline, file);
}

void report_write_share(uint64_t part, uint64_t whole, FILE *file)
{
	double share = 100 * (double)part / (double)MAX(whole, 1);
	fprintf(file,
		"<span class=\"share\" title=\"%.1f%%\"><i style=\"width:%.1f%%\"></i></span>",
		share, share);
}

static void write_figure(const struct profile *profile, FILE *file)
{
	MARKUP(file, "<a class=\"card\" href=\"#/flames/{}\"><span>{}</span><b>{}{}</b><span>",
	       cost_name(profile->cost), cost_rows[profile->cost].title,
	       profile->estimated ? "~" : "", profile_format(profile, profile->value).text);
	uint64_t span = playback_end(profile->playback) - playback_start(profile->playback);
	if (cost_has_waits(profile->cost))
		fprintf(file, "in %s", format_counted(profile->threads.count, "thread").text);
	else if (!cost_rows[profile->cost].is_memory)
		MARKUP(file, "{}{}in {}", profile->unit == UNIT_COUNT ? profile->unit_name : "",
		       profile->unit == UNIT_COUNT ? " " : "",
		       format_counted(profile->count, "sample").text);
	else if (profile->cost == COST_LEAKED)
		fprintf(file, "at %s", format_counted(profile->entries.count, "site").text);
	else if (profile->cost == COST_GROWING)
		fprintf(file, "by %s", format_rate(profile->growth).text);
	else if (profile->cost == COST_PEAK)
		fprintf(file, "at %s", format_duration(profile->peak_time).text);
	else if (span)
		fprintf(file, "%s/s",
			profile_format(profile, round_unsigned((double)profile->value * SECOND /
							       (double)span))
				.text);
	fputs(profile->uncertain ? ", uncertain</span></a>\n" : "</span></a>\n", file);
}

/* These repeat the headline, which also counts the blocks that no flame graph has. */
static void write_scan_figures(const struct report *report, const struct profile *leaks, FILE *file)
{
	const char *doubt = leaks->uncertain ? ", uncertain" : "";
	MARKUP(file,
	       "<a class=\"card\" href=\"{}\"><span>Lost</span><b>{}{}</b><span>in "
	       "{}{}</span></a>\n",
	       report->profiles[COST_LOST] ? "#/flames/lost" : "#leaks",
	       leaks->is_loss_estimated ? "~" : "", format_size(leaks->lost.bytes).text,
	       format_counted(leaks->lost.blocks, "block").text, doubt);
	if (profile_held(leaks))
		MARKUP(file,
		       "<a class=\"card\" href=\"#holders\"><span>Held</span><b>{}{}</b><span>in "
		       "{} blocks{}</span></a>\n",
		       leaks->estimated ? "~" : "", format_size(profile_held(leaks)).text,
		       leaks->estimated ? "recorded" : "live", doubt);
}

static void write_figures(const struct report *report, FILE *file)
{
	const struct profile *leaks = report->profiles[COST_LEAKED];
	bool has_scan = leaks && profile_has_scan(leaks);
	fputs("<div class=\"figures\">\n", file);
	if (has_scan)
		write_scan_figures(report, leaks, file);
	for (int cost = 0; cost < COST_COUNT && !playback_is_census(report->playback); cost++) {
		bool is_said = has_scan && (cost == COST_LOST ||
					    (cost == COST_LEAKED && classes_held(&leaks->classes)));
		if (report->profiles[cost] && !is_said)
			write_figure(report->profiles[cost], file);
	}
	fputs("</div>\n", file);
}

static struct error *write_summary(const struct report *report, FILE *file)
{
	const struct profile *leaks = report->profiles[COST_LEAKED];
	if (report->lead == COST_LEAKED)
		TRY(report_write_verdict(leaks, file));
	else if (report->profiles[report->lead])
		TRY(report_write_heading(report->profiles[report->lead], file));
	else
		fprintf(file, "<h2>%s</h2>\n", format_counted(report->census.total, "event").text);
	if (report->memory_sentence.size)
		MARKUP(file, "<p>{}</p>\n", (const char *)report->memory_sentence.bytes);
	report_write_warnings(&report->warnings, file);
	write_figures(report, file);
	report_write_charts(report->timeline, 1, file);
	if (leaks && leaks->findings.count) {
		fputs("<h3>Where to look first</h3>\n", file);
		TRY(report_write_findings(leaks, SUMMARY_FINDINGS, file));
	}
	return NULL;
}

static const struct section {
	const char *id;
	const char *title;
	unsigned sources; /* it is left out unless the trace has one of these; 0 for always */
	section_writer *write;
} sections[] = {
	{ "summary", "Summary", 0, write_summary },
	{ "timeline", "Timeline", 0, report_write_timeline },
	{ "leaks", "Leaks", SOURCE_HEAP | SOURCE_KMEM, report_write_leaks },
	{ "holders", "Holders", SOURCE_HEAP, report_write_holders },
	{ "flames", "Flame graphs", SOURCE_HEAP | SOURCE_KMEM | SOURCE_CPU | SOURCE_OFF_CPU,
	  report_write_flames },
	{ "counters", "Counters", SOURCE_COUNTERS, report_write_counters },
	{ "recording", "Recording", 0, report_write_recording },
};

static bool has_section(const struct report *report, const struct section *section)
{
	if (section->write == report_write_holders)
		return report->holders.playback;
	if (section->write == report_write_flames && playback_is_census(report->playback))
		return false;
	return !section->sources || section->sources & report->playback->header->sources;
}

static struct error *write_top(const struct report *report, FILE *file)
{
	const struct playback *playback = report->playback;
	struct capture coverage CLEANUP(capture_deinit) = { 0 };
	TRY(capture_coverage(&coverage, &report->coverage));
	const char *name = image_short_name(playback->catalog, playback_sole_image(playback));
	const char *host = catalog_string(playback->catalog, playback->header->host);
	name = *name ? name : playback->name;

	MARKUP(file,
	       "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
	       "<meta name=\"viewport\" content=\"width=device-width\">\n"
	       "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	       "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
	       "<title>{}: Reel report</title>\n",
	       name);
	fprintf(file, "<style>\n%s%s</style>\n</head>\n<body>\n", report_css, flame_css);
	MARKUP(file,
	       "<header><div><div class=\"bar\"><div><h1>{}</h1><p class=\"faint\">{}{}{}</p></div>"
	       "<button id=\"theme\" class=\"needs-script\">Light / dark</button></div>\n<nav>",
	       name, coverage.text, *host ? ", on " : "", host);
	for (size_t index = 0; index < ARRAY_LENGTH(sections); index++) {
		if (has_section(report, &sections[index]))
			MARKUP(file, "<a href=\"#{}\">{}</a>", sections[index].id,
			       sections[index].title);
	}
	fputs("</nav></div></header>\n", file);
	return NULL;
}

struct error *report_write(const struct report *report, FILE *file)
{
	TRY(write_top(report, file));
	fputs("<main>\n", file);
	for (size_t index = 0; index < ARRAY_LENGTH(sections); index++) {
		if (!has_section(report, &sections[index]))
			continue;
		fprintf(file, "<section id=\"%s\">\n", sections[index].id);
		TRY(sections[index].write(report, file));
		fputs("</section>\n", file);
	}
	fprintf(file, "</main>\n<script>\n%s%s%s</script>\n</body>\n</html>\n", flame_tree_js,
		flame_view_js, report_js);
	return NULL;
}
