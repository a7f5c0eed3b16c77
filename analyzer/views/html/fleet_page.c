#include "analyzer/views/html/fleet_page.h"

#include "analyzer/emit/markup.h"
#include "analyzer/views/html/assets.h"
#include "analyzer/views/html/flame_graph.h"
#include "analyzer/views/html/report.h"
#include "analyzer/views/text/figures.h"
#include "analyzer/views/text/fleet_words.h"
#include "analyzer/views/text/lifetimes.h"

enum { HOSTS_SHOWN = 8, FUNCTIONS_SHOWN = 20, SHARE_STEPS = 1000 };

static void write_hosts(const struct profile *leaks, const struct finding *finding, FILE *file)
{
	const share_list *hosts = &finding_spread(leaks, finding)->hosts;
	bool grows = finding_is_growing(finding);
	fprintf(file,
		"<table class=\"hosts\"><tr><th "
		"class=\"left\">Host<th>%s<th>Live<th><th>Share</tr>\n",
		grows ? "Growth" : "");
	for (size_t index = 0; index < MIN(hosts->count, HOSTS_SHOWN); index++) {
		const struct finding_share *host = &hosts->items[index];
		double share = share_of_finding(finding, host);
		MARKUP(file, "<tr><td class=\"left\">{}<td>{}<td>{}<td class=\"share-cell\">",
		       trait_value(leaks->shares.fleet, host->owner),
		       host->rate > 0 ? format_rate(host->rate).text : "",
		       format_size(host->bytes).text);
		report_write_share(round_unsigned(share * SHARE_STEPS), SHARE_STEPS, file);
		fprintf(file, "<td>%.1f%%</tr>\n", 100 * share);
	}
	fputs("</table>\n", file);
	if (hosts->count > HOSTS_SHOWN)
		fprintf(file,
			"<p class=\"faint\">And %s; <code>reel leaks --merge --json</code> lists "
			"all.</p>\n",
			format_counted(hosts->count - HOSTS_SHOWN, "more host").text);
}

struct error *fleet_page_write_spread(const struct profile *leaks, const struct finding *finding,
				      FILE *file)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	VECTOR_FOR_EACH(standout, &finding_spread(leaks, finding)->standouts) {
		standout_put(leaks->shares.fleet, finding, standout, &text);
		TRY(buffer_check(&text));
		MARKUP(file, "<p><b>{}</b></p>\n", (const char *)text.bytes);
		text.size = 0;
	}
	finding_put_hosts(leaks, finding, &text);
	TRY(buffer_check(&text));
	MARKUP(file, "<p>{}</p>\n", (const char *)text.bytes);
	if (leaks->coverage.hosts > 1)
		write_hosts(leaks, finding, file);
	return NULL;
}

static struct error *write_flame(const struct fleet_page *page, const struct profile *profile,
				 FILE *file)
{
	struct name_tree tree CLEANUP(name_tree_deinit) = { 0 };
	path_costs costs CLEANUP(vector_deinit) = { 0 };
	struct flame_graph graph CLEANUP(flame_graph_deinit) = { 0 };
	struct flame_measure measure = { .profile = profile, .costs = &costs };
	TRY(name_tree_init(&tree));
	TRY(name_tree_add(&tree, profile, &costs));
	TRY(flame_graph_init(&graph, &tree));
	MARKUP(file, "<div data-cost=\"{}\" data-title=\"{}\"{}>\n", cost_name(profile->cost),
	       cost_rows[profile->cost].title, profile == page->lead ? " data-leads" : "");
	TRY(report_write_heading(profile, file));
	report_write_warnings(&profile->warnings, file);
	fputs("<script type=\"application/json\">", file);
	TRY(flame_write_data(&graph, &measure, file));
	fputs("</script>\n", file);
	TRY(report_write_functions(profile, page->rows ?: FUNCTIONS_SHOWN, file));
	fputs("</div>\n", file);
	return NULL;
}

static void write_recording(const struct profile *lead, const struct contribution *part, FILE *file)
{
	const struct fleet *fleet = lead->shares.fleet;
	const struct member *member = &fleet->members.items[part->member];
	const struct recording *recording = member->recording;
	MARKUP(file, "<tr><td class=\"left\">{}<td class=\"left\">",
	       trait_value(fleet, member->traits.items[0]));
	for (size_t index = 1; index < member->traits.count; index++)
		MARKUP(file, "<code>{}={}</code> ", trait_key(fleet, member->traits.items[index]),
		       trait_value(fleet, member->traits.items[index]));
	MARKUP(file, "<td>{}<td>{}<td>{}<td>{}<td class=\"left\"><code>{}</code>",
	       format_start(
		       &(struct trace_header){ .wall_clock_start = recording->wall_clock_start })
		       .text,
	       format_duration(member->to - member->from).text,
	       member->sample_interval ? format_size(member->sample_interval).text : "",
	       profile_format(lead, part->value).text, recording->paths.items[0]);
	if (recording->paths.count > 1)
		fprintf(file, " and %s more", format_count(recording->paths.count - 1).text);
	if (!member->is_whole || part->lost)
		fprintf(file, " <span class=\"tag uncertain\">%s</span>",
			member->is_whole ? "events lost" : "incomplete");
	fputs("</tr>\n", file);
}

static void write_recordings(const struct profile *lead, FILE *file)
{
	MARKUP(file,
	       "<h2>{}</h2><div class=\"card padded\"><table>\n<tr><th class=\"left\">Host"
	       "<th class=\"left\">Labels<th>Start<th>Length<th>Sampled<th>{}"
	       "<th class=\"left\">Files</tr>\n",
	       format_counted(lead->coverage.recordings, "recording").text,
	       cost_rows[lead->cost].title);
	VECTOR_FOR_EACH(part, &lead->shares.recordings)
		write_recording(lead, part, file);
	fputs("</table></div>\n", file);
}

struct error *fleet_page_write(const struct fleet_page *page, FILE *file)
{
	const struct profile *leaks = page->profiles[COST_LEAKED];
	TRY(report_write_top("Fleet", &page->lead->coverage, "", fleet_js, file));
	fprintf(file,
		"%s<a href=\"#flames\"%s>Flame graphs</a><a href=\"#recordings\">Recordings</a>"
		"</nav></div></header>\n<main>\n",
		leaks ? "<a href=\"#leaks\">Leaks</a>" : "",
		page->lead == leaks ? "" : " data-leads");
	if (leaks) {
		fputs("<section id=\"leaks\">\n", file);
		TRY(report_write_leak_list(leaks, page->rows, file));
		fputs("</section>\n", file);
	}
	fputs("<section id=\"flames\">\n", file);
	for (int cost = 0; cost < COST_COUNT; cost++) {
		if (page->profiles[cost])
			TRY(write_flame(page, page->profiles[cost], file));
	}
	fputs("</section>\n<section id=\"recordings\">\n", file);
	write_recordings(page->lead, file);
	fputs("</section>\n</main>\n</body>\n</html>\n", file);
	return NULL;
}
