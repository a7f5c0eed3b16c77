/* What the RSS is made of, as `reel memory` has it. */
#include "analyzer/emit/markup.h"
#include "analyzer/views/html/report.h"
#include "analyzer/views/text/figures.h"
#include "analyzer/views/text/memory_words.h"

enum { SITES_SHOWN = 10 };

static void write_parts(const struct memory_summary *summary, FILE *file)
{
	fputs("<div class=\"card padded\"><div class=\"stacked\">", file);
	for (int part = 0; part < PART_COUNT; part++)
		fprintf(file, "<i class=\"part-%d\" style=\"flex:%f\"></i>", part,
			(double)summary->end.parts[part] / (double)MAX(summary->end.rss, 1));
	fprintf(file, "</div><table>\n<tr><th class=\"left wide\">Part<th>Resident<th>%s</tr>\n",
		summary->has_change ? "Change" : "");
	for (int part = 0; part < PART_COUNT; part++) {
		if (memory_has_part(summary, part))
			fprintf(file, "<tr><td class=\"left key part-%d\">%s<td>%s<td>%s</tr>\n",
				part, memory_parts[part].name,
				format_size(summary->end.parts[part]).text,
				summary->has_change
					? format_change(memory_change(summary, part)).text
					: "");
	}
	fputs("<tr><td class=\"left\"><b>RSS</b>", file);
	memory_write_basis(summary, file);
	fprintf(file, "<td><b>%s</b><td>%s</tr></table></div>\n",
		format_size(summary->end.rss).text,
		summary->has_change ? format_change(memory_rss_change(summary)).text : "");
}

static struct error *write_sites(const struct report *report, const struct memory_section *section,
				 FILE *file)
{
	size_t count;
	const struct memory_site *sites =
		memory_sites_of(&report->explanation, section->part, &count);
	if (!report->rows)
		count = memory_count_notable(&report->memory, sites, count);
	if (!count)
		return NULL;
	fprintf(file,
		"<h3>%s</h3><div class=\"card padded\"><table>\n"
		"<tr><th>Resident<th class=\"left wide\">From</tr>\n",
		section->title);
	for (size_t index = 0; index < MIN(count, report->rows ?: SITES_SHOWN); index++) {
		const struct memory_site *site = &sites[index];
		struct buffer origin CLEANUP(buffer_deinit) = { 0 };
		memory_put_origin(&report->ledgers->own, site->call, &origin);
		TRY(buffer_check(&origin));
		MARKUP(file,
		       "<tr><td>{}<td class=\"left\"><code>{}</code> <span class=\"faint\">{} of "
		       "{}</span></tr>\n",
		       format_size(site->bytes).text, (const char *)origin.bytes,
		       format_counted(site->count, section->noun).text,
		       format_size(site->size).text);
	}
	fputs("</table></div>\n", file);
	return NULL;
}

struct error *report_write_memory(const struct report *report, FILE *file)
{
	MARKUP(file, "<h2>{}</h2>\n", (const char *)report->memory_headline.bytes);
	report_write_warnings(&report->explanation.warnings, file);
	write_parts(&report->memory, file);
	for (int section = 0; section < MEMORY_SECTIONS; section++)
		TRY(write_sites(report, &memory_sections[section], file));
	return NULL;
}
