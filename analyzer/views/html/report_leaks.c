#include <inttypes.h>
#include <string.h>

#include "analyzer/emit/markup.h"
#include "analyzer/symbols/abbreviate.h"
#include "analyzer/views/html/report.h"

enum { SITES_SHOWN = 200, SITES_OPENED = 1, CALLERS_SHOWN = 4 };

static void write_stack(const struct symbols *symbols, uint32_t call, FILE *file)
{
	fputs("<ol>\n", file);
	CALL_FOR_EACH(node, symbols, call) {
		const struct place *place = symbols_place(symbols, node->place);
		const struct function *function = call_function(symbols, node);
		const char *path =
			place->line ? symbols_string(symbols, place->file) : function->module_path;
		MARKUP(file, "<li title=\"{}\">{} <span title=\"{}\">{}", function->name,
		       ABBREVIATED(function->name), path,
		       place->line ? basename(path) : function->module_name);
		if (place->line)
			fprintf(file, ":%" PRIu32, place->line);
		else
			fprintf(file, "+0x%" PRIx64, place->address);
		fputs(place->inlined ? " (inlined)" : "", file);
		uint32_t times = 1;
		for (; symbols_call(symbols, node->parent)->place == node->place; times++)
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

/* The innermost function is often a wrapper that many sites share. */
static void write_callers(const struct symbols *symbols, uint32_t call, FILE *file)
{
	int count = 0;
	fputs("<code>", file);
	CALL_FOR_EACH(node, symbols, call) {
		MARKUP(file, count ? " &larr; {}" : "<b>{}</b>",
		       ABBREVIATED(call_function(symbols, node)->name));
		if (++count == CALLERS_SHOWN)
			break;
	}
	fputs(count ? "</code>" : "<b>" EMPTY_STACK_NAME "</b></code>", file);
}

static void write_facts(const struct profile *leaks, const struct profile_entry *entry,
			bool names_process, FILE *file)
{
	const struct catalog *catalog = leaks->playback->catalog;
	fputs("<span class=\"facts\">", file);
	if (entry->variance > 0)
		fprintf(file, "&plusmn;%s, ", format_size(margin_of_error(entry->variance)).text);
	MARKUP(file, "{}{}{}, oldest {}",
	       format_counted(entry->count, spaces[leaks->space].noun).text,
	       entry->label ? " of " : "", catalog_string(catalog, entry->label),
	       format_duration(entry->oldest_age).text);
	if (names_process && entry->image) {
		fprintf(file, ", pid %" PRIu32 " ", catalog_image(catalog, entry->image)->pid);
		markup_put(file, image_short_name(catalog, entry->image));
	}
	if (entry->trend == TREND_GROWING)
		fprintf(file, " <span class=\"tag growing\">growing %s/s</span>",
			format_size(round_unsigned(ceil(entry->rate))).text);
	else if (entry->trend == TREND_STABLE)
		fputs(" <span class=\"tag\">stable</span>", file);
	if (entry->uncertain)
		fputs(" <span class=\"tag uncertain\">uncertain</span>", file);
	fputs("</span>", file);
}

void report_write_sites(const struct profile *leaks, size_t count, size_t opened, FILE *file)
{
	bool names_process = !playback_sole_image(leaks->playback);
	for (size_t index = 0; index < count; index++) {
		const struct profile_entry *entry = &leaks->entries.items[index];
		fprintf(file,
			"<details class=\"site card\"%s><summary><span class=\"faint\">%zu</span>"
			"<b>%s</b>",
			index < opened ? " open" : "", index + 1, format_size(entry->value).text);
		report_write_share(entry->value, leaks->value, file);
		write_callers(leaks->symbols, entry->call, file);
		write_facts(leaks, entry, names_process, file);
		fputs("</summary>", file);
		write_stack(leaks->symbols, entry->call, file);
		fputs("</details>\n", file);
	}
}

struct error *report_write_leaks(const struct report *report, FILE *file)
{
	const struct profile *leaks = report->profiles[COST_LEAKED];
	size_t shown = MIN(leaks->entries.count, report->rows ?: SITES_SHOWN);
	fputs("<div class=\"bar\">", file);
	TRY(report_write_heading(leaks, file));
	if (shown)
		fputs("<output class=\"faint\"></output><input id=\"site-filter\" type=\"search\" "
		      "class=\"needs-script\" placeholder=\"Filter by any frame\" "
		      "aria-label=\"Filter the sites\">",
		      file);
	fputs("</div>\n", file);
	report_write_warnings(&leaks->warnings, file);
	report_write_sites(leaks, shown, SITES_OPENED, file);

	uint64_t rest = 0;
	for (size_t index = shown; index < leaks->entries.count; index++)
		rest += leaks->entries.items[index].value;
	size_t hidden = leaks->entries.count - shown;
	if (hidden)
		fprintf(file,
			"<p class=\"faint\">And %s at %s: the <a "
			"href=\"#/flames/leaked\">flame graph</a> has them all, and "
			"<code>--top</code> lists more.</p>\n",
			format_size(rest).text, format_counted(hidden, "more site").text);
	return NULL;
}
