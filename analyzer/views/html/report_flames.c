#include "analyzer/emit/markup.h"
#include "analyzer/models/function_costs.h"
#include "analyzer/views/html/flame_graph.h"
#include "analyzer/views/html/report.h"

enum { FUNCTIONS_SHOWN = 20 };

/* One tree for all costs, which keeps the page small. */
struct flames {
	struct name_tree tree;
	struct flame_graph graph;
	path_costs costs[COST_COUNT];
	struct flame_measure measures[COST_COUNT];
	size_t count;
};

static void flames_deinit(struct flames *flames)
{
	name_tree_deinit(&flames->tree);
	flame_graph_deinit(&flames->graph);
	for (int cost = 0; cost < COST_COUNT; cost++)
		vector_deinit(&flames->costs[cost]);
}

static struct error *gather(const struct report *report, struct flames *flames)
{
	TRY(name_tree_init(&flames->tree));
	for (int cost = 0; cost < COST_COUNT; cost++) {
		if (!report->profiles[cost])
			continue;
		TRY(name_tree_add(&flames->tree, report->profiles[cost], &flames->costs[cost]));
		flames->measures[flames->count++] =
			(struct flame_measure){ report->profiles[cost], &flames->costs[cost],
						NULL };
	}
	for (int cost = 0; cost < COST_COUNT; cost++) {
		if (report->profiles[cost])
			TRY(VECTOR_EXTEND(&flames->costs[cost], flames->tree.nodes.count));
	}
	return flame_graph_init(&flames->graph, &flames->tree);
}

static struct error *write_functions(const struct profile *profile, uint64_t rows, FILE *file)
{
	function_costs costs CLEANUP(vector_deinit) = { 0 };
	TRY(function_costs_gather(profile, &costs));
	size_t shown = MIN(costs.count, rows ?: FUNCTIONS_SHOWN);
	if (!shown)
		return NULL;
	MARKUP(file,
	       "<div data-cost=\"{}\"><h3>{} by function</h3><div class=\"card padded\"><table>\n"
	       "<tr><th>Self<th><th>With callees<th class=\"left\">Function<th>Module</tr>\n",
	       cost_name(profile->cost), cost_rows[profile->cost].title);
	for (size_t index = 0; index < shown && costs.items[index].self; index++) {
		const struct function_cost *cost = &costs.items[index];
		fprintf(file, "<tr><td>%s<td class=\"share-cell\">",
			profile_format(profile, cost->self).text);
		report_write_share(cost->self, profile->value, file);
		MARKUP(file,
		       "<td>{}<td class=\"left\"><button class=\"name\">{}</button>{}"
		       "<td class=\"faint\">{}</tr>\n",
		       profile_format(profile, cost->total).text, function_cost_name(cost),
		       cost->uncertain ? " (uncertain)" : "",
		       cost->function ? cost->function->module_name : "");
	}
	fputs("</table></div></div>\n", file);
	return NULL;
}

struct error *report_write_flames(const struct report *report, FILE *file)
{
	struct flames flames CLEANUP(flames_deinit) = { 0 };
	TRY(gather(report, &flames));
	fputs("<noscript><p>Flame graphs need scripts here; <code>reel flame</code> draws one that "
	      "does not.</p></noscript>\n<div class=\"needs-script\">\n",
	      file);
	fputs("<div class=\"card padded\"><div class=\"bar\" id=\"flame-toolbar\"><div "
	      "id=\"costs\">",
	      file);
	for (size_t index = 0; index < flames.count; index++) {
		enum cost cost = flames.measures[index].profile->cost;
		MARKUP(file, "<a href=\"#/flames/{}\" data-choice=\"{}\">{}</a>", cost_name(cost),
		       cost_name(cost), cost_rows[cost].title);
	}
	fputs("</div></div>\n", file);
	for (size_t index = 0; index < flames.count; index++) {
		const struct profile *profile = flames.measures[index].profile;
		fprintf(file, "<div data-cost=\"%s\">", cost_name(profile->cost));
		TRY(report_write_heading(profile, file));
		report_write_warnings(&profile->warnings, file);
		fputs("</div>\n", file);
	}
	fputs("<svg id=\"flame-canvas\"><g></g></svg></div></div>\n", file);
	for (size_t index = 0; index < flames.count; index++)
		TRY(write_functions(flames.measures[index].profile, report->rows, file));

	fputs("<script id=\"flame-data\" type=\"application/json\">", file);
	TRY(flame_write_data(&flames.graph, flames.measures, flames.count, file));
	fputs("</script>\n", file);
	return NULL;
}
