#include "analyzer/views/html/report.h"

#include "analyzer/emit/markup.h"
#include "analyzer/playback/image_names.h"
#include "analyzer/views/html/assets.h"
#include "analyzer/views/text/finding_words.h"
#include "analyzer/views/text/profile_output.h"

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

static const struct section {
	const char *id;
	const char *title;
	unsigned sources; /* it is left out unless the trace has one of these; 0 for always */
	section_writer *write;
} sections[] = {
	{ "summary", "Summary", 0, report_write_summary },
	{ "timeline", "Timeline", 0, report_write_timeline },
	{ "leaks", "Leaks", SOURCE_HEAP | SOURCE_KMEM, report_write_leaks },
	{ "holders", "Holders", SOURCE_HEAP, report_write_holders },
	{ "memory", "RSS", 0, report_write_memory },
	{ "flames", "Flame graphs", SOURCE_HEAP | SOURCE_KMEM | SOURCE_CPU | SOURCE_OFF_CPU,
	  report_write_flames },
	{ "counters", "Counters", SOURCE_COUNTERS, report_write_counters },
	{ "recording", "Recording", 0, report_write_recording },
};

static bool has_section(const struct report *report, const struct section *section)
{
	if (section->write == report_write_holders)
		return report->holders.playback;
	if (section->write == report_write_memory)
		return report->memory_headline.size;
	if (section->write == report_write_flames && playback_is_census(report->playback))
		return false;
	return !section->sources || section->sources & report->playback->header->sources;
}

struct error *report_write_top(const char *name, const struct coverage *coverage, const char *host,
			       const char *script, FILE *file)
{
	struct capture covered CLEANUP(capture_deinit) = { 0 };
	TRY(capture_coverage(&covered, coverage));
	MARKUP(file,
	       "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
	       "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
	       "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	       "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
	       "<title>{}: Reel report</title>\n",
	       name);
	fprintf(file, "<style>\n%s%s</style>\n<script>\n%s%s</script>\n</head>\n<body>\n",
		flame_css, report_css, flame_js, script);
	MARKUP(file,
	       "<header><div><div class=\"bar\"><div><h1>{}</h1><p class=\"faint\">{}{}{}</p></div>"
	       "<button id=\"theme\" class=\"needs-script\">Light / dark</button></div>\n<nav>",
	       name, covered.text, *host ? ", on " : "", host);
	return NULL;
}

static struct error *write_top(const struct report *report, FILE *file)
{
	const struct playback *playback = report->playback;
	const char *name = image_short_name(playback->catalog, playback_sole_image(playback));
	TRY(report_write_top(*name ? name : playback->name, &report->coverage,
			     catalog_string(playback->catalog, playback->header->host), report_js,
			     file));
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
	fputs("</main>\n<script id=\"page-data\" type=\"application/octet-stream\">", file);
	TRY(report_write_data(report, file));
	fputs("</script>\n</body>\n</html>\n", file);
	return NULL;
}
