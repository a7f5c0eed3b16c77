#include <inttypes.h>

#include "analyzer/emit/markup.h"
#include "analyzer/views/html/report.h"
#include "analyzer/views/text/figures.h"

static void write_cell(bool is_time, double value, FILE *file)
{
	fprintf(file, "<td>%s", isfinite(value) ? format_counter(is_time, value).text : "");
}

static void write_figures(const struct counter_summary *summary,
			  const struct counter_subject *subject, FILE *file)
{
	fprintf(file,
		"<div class=\"card padded\"><table>\n"
		"<tr><th class=\"left\">Counter<th>Total%s%s</tr>\n",
		subject->function ? "<th>Mean<th>p50<th>p99<th>Max" : "<th>A second",
		summary->scaled ? "<th>Running" : "");
	VECTOR_FOR_EACH(figures, &subject->counters) {
		MARKUP(file, "<tr><td class=\"left\">{}", figures->name);
		write_cell(figures->is_time, (double)figures->total, file);
		if (subject->function) {
			write_cell(figures->is_time, figures->mean, file);
			write_cell(figures->is_time, (double)figures->p50, file);
			write_cell(figures->is_time, (double)figures->p99, file);
			write_cell(figures->is_time, (double)figures->max, file);
		} else {
			write_cell(figures->is_time, figures->per_second, file);
		}
		if (summary->scaled)
			fprintf(file, "<td>%.1f%%", floor(1000 * figures->running_share) / 10);
		fputs("</tr>\n", file);
	}
	VECTOR_FOR_EACH(ratio, &subject->ratios)
		MARKUP(file, "<tr><td class=\"left faint\">{}<td>{}<td colspan=\"5\"></tr>\n",
		       ratio->title, format_counter(false, ratio->value).text);
	fputs("</table></div>\n", file);
}

static void write_slowest(const struct counter_model *model,
			  const struct counted_function *function, FILE *file)
{
	fputs("<div class=\"card padded\"><table>\n"
	      "<tr><th class=\"left\">Slowest calls<th>At<th>Thread",
	      file);
	for (unsigned counter = 0; counter < model->names->count; counter++) {
		if (counter != model->names->wall_time)
			MARKUP(file, "<th>{}", model->names->names[counter]);
	}
	VECTOR_FOR_EACH(call, &function->slowest) {
		fprintf(file, "</tr>\n<tr><td class=\"left\">%s<td>%.6f s<td>%" PRIu32,
			format_duration(call->duration).text, (double)call->start_time / SECOND,
			catalog_thread(model->playback->catalog, call->thread)->tid);
		for (unsigned counter = 0; counter < model->names->count; counter++) {
			if (counter != model->names->wall_time)
				write_cell(counter_is_time(model->names->names[counter]),
					   round(call->values[counter]), file);
		}
	}
	fputs("</tr></table></div>\n", file);
}

static void write_tile(const char *title, const char *value, const char *remark, FILE *file)
{
	MARKUP(file,
	       "<a class=\"card\" href=\"#counters\"><span>{}</span><b>{}</b><span>{}</span></a>\n",
	       title, value, remark);
}

void report_write_counter_figures(const struct counter_summary *summary, FILE *file)
{
	VECTOR_FOR_EACH(subject, &summary->functions) {
		write_tile("Calls", format_count(subject->function->calls).text,
			   subject->function->name, file);
		VECTOR_FOR_EACH(figures, &subject->counters) {
			char remark[2 * sizeof(struct unit_text)];
			snprintf(remark, sizeof(remark), "%s a call",
				 format_counter(figures->is_time, figures->mean).text);
			write_tile(figures->name,
				   format_counter(figures->is_time, (double)figures->total).text,
				   remark, file);
		}
	}
	VECTOR_FOR_EACH(figures, &summary->target.counters)
		write_tile(figures->name,
			   format_counter(figures->is_time, (double)figures->total).text,
			   "in the whole target", file);
}

struct error *report_write_counters(const struct report *report, FILE *file)
{
	const struct counter_summary *summary = &report->counters;
	bool any = summary->functions.count || summary->target.counters.count;
	fputs(any ? "<h2>Counters</h2>\n" : "<h2>No counter was read</h2>\n", file);
	report_write_warnings(&summary->warnings, file);
	VECTOR_FOR_EACH(subject, &summary->functions) {
		const struct counted_function *function = subject->function;
		MARKUP(file, "<h3>{} <span class=\"faint\">{}", function->name,
		       format_counted(function->calls, "call").text);
		if (function->unmatched)
			fprintf(file, ", and %s seen at only one end",
				format_count(function->unmatched).text);
		fputs("</span></h3>\n", file);
		if (!function->calls)
			continue;
		write_figures(summary, subject, file);
		write_slowest(summary->model, function, file);
	}
	if (summary->target.counters.count) {
		fprintf(file, "<h3>The whole target <span class=\"faint\">%s to %s</span></h3>\n",
			format_duration(summary->model->target.from_time).text,
			format_duration(summary->model->target.to_time).text);
		write_figures(summary, &summary->target, file);
	}
	return NULL;
}
