/* What the tab of flame graphs has without scripts, and the warnings on each cost. */
#include "analyzer/emit/markup.h"
#include "analyzer/models/function_costs.h"
#include "analyzer/views/html/report.h"

enum { FUNCTIONS_SHOWN = 20 };

struct error *report_write_functions(const struct profile *profile, size_t count, FILE *file)
{
	function_costs costs CLEANUP(vector_deinit) = { 0 };
	TRY(function_costs_gather(profile, &costs));
	if (!costs.count)
		return NULL;
	MARKUP(file,
	       "<h3>{} by function</h3><div class=\"card padded\"><table>\n"
	       "<tr><th>Self<th>With callees<th class=\"left wide\">Function</tr>\n",
	       cost_rows[profile->cost].title);
	for (const struct function_cost *cost = costs.items;
	     cost < costs.items + MIN(costs.count, count) && cost->self; cost++)
		MARKUP(file, "<tr><td>{}<td>{}<td class=\"left\"><code>{}</code></tr>\n",
		       profile_format(profile, cost->self).text,
		       profile_format(profile, cost->total).text, function_cost_name(cost));
	fputs("</table></div>\n", file);
	return NULL;
}

struct error *report_write_flames(const struct report *report, FILE *file)
{
	fputs("<div class=\"replaced\"><p>Flame graphs need scripts here; <code>reel flame</code> "
	      "draws one that does not.</p>\n",
	      file);
	for (enum cost cost = 0; cost < COST_COUNT; cost++) {
		if (report->profiles[cost] && !cost_rows[cost].is_memory)
			TRY(report_write_functions(report->profiles[cost],
						   report->rows ?: FUNCTIONS_SHOWN, file));
	}
	fputs("</div>\n", file);
	for (enum cost cost = 0; cost < COST_COUNT; cost++) {
		if (!report_has_cost(report, cost))
			continue;
		fprintf(file, "<div data-choice=\"%s\" hidden>", cost_name(cost));
		report_write_warnings(report->profiles[cost] ? &report->profiles[cost]->warnings
							     : &report->timeline->warnings,
				      file);
		fputs("</div>\n", file);
	}
	return NULL;
}
