#include "analyzer/emit/markup.h"
#include "analyzer/playback/image_names.h"
#include "analyzer/views/html/report.h"
#include "analyzer/views/text/figures.h"

/* A plot's own units; the page stretches it. */
enum { PLOT_WIDTH = 1000, PLOT_HEIGHT = 100, TIME_LABELS = 9 };

static uint64_t span_of(const struct timeline *timeline)
{
	return MAX(playback_end(timeline->playback), timeline->start + 1) - timeline->start;
}

static double left_of(const struct timeline *timeline, size_t point)
{
	if (point == timeline->points)
		return PLOT_WIDTH;
	return PLOT_WIDTH * (double)(point * timeline->step) / (double)span_of(timeline);
}

/* A round figure at or above `highest`, whose half is round too. */
static double top_of_scale(enum series_unit unit, double highest)
{
	static const double steps[] = { 1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10 };
	bool binary = unit == SERIES_BYTES || unit == SERIES_BYTES_PER_SECOND;
	highest = fmax(highest, unit_is_share_of_time(unit) ? 0.02 : 2);
	double base = binary ? pow(KIB, floor(log2(highest) / 10)) : 1;
	base *= pow(10, floor(log10(highest / base)));
	size_t step = 0;
	while (step + 1 < ARRAY_LENGTH(steps) && base * steps[step] < highest)
		step++;
	return base * steps[step];
}

/* Each point is a level across its step. Where values are unknown, the line breaks. */
static void write_path(const struct timeline *timeline, const struct series *series, double top,
		       bool filled, FILE *file)
{
	const double *values = series->values.items;
	fprintf(file, "<path class=\"%s\" d=\"", filled ? "area" : "line");
	for (size_t point = 0; point < timeline->points; point++) {
		if (isnan(values[point]))
			continue;
		double level = PLOT_HEIGHT * (1 - values[point] / top);
		if (!point || isnan(values[point - 1]))
			fprintf(file, "M%.1f %.1f", left_of(timeline, point),
				filled ? PLOT_HEIGHT : level);
		fprintf(file, "V%.1fH%.1f", level, left_of(timeline, point + 1));
		if (filled && (point + 1 == timeline->points || isnan(values[point + 1])))
			fprintf(file, "V%dz", PLOT_HEIGHT);
	}
	fputs("\"/>", file);
}

/* Only the rare readings of `reel memory` can tell which pages processes share. */
static const char *title_of(const struct timeline *timeline, const struct series *series)
{
	bool is_sum =
		series == &timeline->series[SERIES_RSS] && !playback_sole_image(timeline->playback);
	return is_sum ? "sum of RSS (shared pages count in each process)" : series->title;
}

static void write_legend(const struct timeline *timeline, const struct series *series, size_t index,
			 FILE *file)
{
	fprintf(file, "<div class=\"series-%zu\">", index);
	MARKUP(file, "<b>{}</b> <span class=\"faint\" data-values=\"", title_of(timeline, series));
	for (size_t point = 0; point < timeline->points; point++) {
		double value = series->values.items[point];
		fprintf(file, "%s%s", point ? "|" : "",
			isnan(value) ? "unknown" : series_format(series, value).text);
	}
	fprintf(file, "\">at most %s</span></div>", series_format(series, series->highest).text);
}

static void write_times(const struct timeline *timeline, FILE *file)
{
	uint64_t span = span_of(timeline);
	uint64_t unit = span >= 5 * HOUR ? HOUR : span >= 5 * MINUTE ? MINUTE : 1;
	uint64_t step = unit;
	for (int turn = 0; span / step >= TIME_LABELS; turn++)
		step = turn % 3 == 1 ? step / 2 * 5 : step * 2;
	/* Far into a recording, a rounded time would read the same at every label. */
	int decimals = (int)fmax(0, ceil(log10((double)SECOND / (double)step) - 0.01));
	double scale = (double)MAX(unit, SECOND);

	fputs("<div class=\"times\">", file);
	uint64_t offset = (step - timeline->start % step) % step;
	for (int label = 0; label < TIME_LABELS && offset <= span; label++, offset += step)
		fprintf(file, "<span style=\"left:%.2f%%\">%.*f %s</span>",
			100 * (double)offset / (double)span, decimals,
			(double)(timeline->start + offset) / scale,
			unit == HOUR	 ? "h"
			: unit == MINUTE ? "min"
					 : "s");
	fputs("</div>", file);
}

/* The cost that explains a series, for a range that is chosen on its chart. */
static const char *cost_behind(enum series_id id)
{
	static const enum cost costs[SERIES_FIRST_COUNTER] = {
		[SERIES_LIVE] = COST_PEAK,
		[SERIES_RSS] = COST_PEAK,
		[SERIES_LOST] = COST_LEAKED,
		[SERIES_ALLOCATED] = COST_ALLOCATED,
		[SERIES_ALLOCATIONS] = COST_ALLOCATIONS,
		[SERIES_TEMPORARY] = COST_TEMPORARY,
		[SERIES_CPU] = COST_CPU,
		[SERIES_BLOCKED] = COST_OFF_CPU,
		[SERIES_RUN_QUEUE] = COST_OFF_CPU,
	};
	return id < SERIES_FIRST_COUNTER ? cost_name(costs[id]) : "";
}

/* The series share a scale. */
static void write_chart(const struct timeline *timeline, const struct series *series, size_t count,
			FILE *file)
{
	double highest = 0;
	fputs("<figure class=\"card\"><figcaption>", file);
	for (size_t index = 0; index < count; index++) {
		highest = fmax(highest, series[index].highest);
		write_legend(timeline, &series[index], index, file);
	}
	double top = top_of_scale(series->unit, highest);
	fprintf(file, "</figcaption>\n<div class=\"plot\" data-cost=\"%s\">",
		cost_behind(series - timeline->series));
	for (int percent = 0; percent <= 100; percent += 50)
		fprintf(file, "<span style=\"top:%d%%\">%s</span>", 100 - percent,
			series_format(series, top * percent / 100).text);

	fprintf(file,
		"<svg viewBox=\"0 0 %d %d\" preserveAspectRatio=\"none\">"
		"<path class=\"grid\" d=\"M0 0H%dM0 %dH%dM0 %dH%d\"/>",
		PLOT_WIDTH, PLOT_HEIGHT, PLOT_WIDTH, PLOT_HEIGHT / 2, PLOT_WIDTH, PLOT_HEIGHT,
		PLOT_WIDTH);
	if (timeline->unseen.highest > 0) {
		fputs("<path class=\"unseen\" d=\"", file);
		for (size_t point = 0; point < timeline->points; point++) {
			if (timeline->unseen.values.items[point] > 0)
				fprintf(file, "M%.1f 0V%dH%.1fV0z", left_of(timeline, point),
					PLOT_HEIGHT, left_of(timeline, point + 1));
		}
		fputs("\"><title>Events were lost or went unseen here</title></path>", file);
	}
	for (size_t index = count; index--;) {
		fprintf(file, "<g class=\"series-%zu\">", index);
		if (!index)
			write_path(timeline, &series[index], top, true, file);
		write_path(timeline, &series[index], top, false, file);
		fputs("</g>", file);
	}
	fputs("</svg></div>\n", file);
	write_times(timeline, file);
	fputs("</figure>\n", file);
}

static bool is_in_summary(const struct report *report, enum series_id id)
{
	return id == SERIES_LIVE || id == SERIES_CPU || id == SERIES_BLOCKED ||
	       (id >= SERIES_FIRST_COUNTER && !report->profiles[report->lead]);
}

void report_write_charts(const struct report *report, bool is_summary, FILE *file)
{
	const struct timeline *timeline = report->timeline;
	fprintf(file, "<div class=\"charts\" data-step-share=\"%g\" data-times=\"",
		(double)timeline->step / (double)span_of(timeline));
	for (size_t point = 0; point < timeline->points; point++)
		fprintf(file, "%s%.*f s", point ? "|" : "", timeline->step < MILLISECOND ? 6 : 3,
			(double)timeline_time(timeline, point) / SECOND);
	fputs("\">\n", file);
	for (size_t id = 0; id < SERIES_COUNT; id++) {
		if (!timeline->series[id].shown || (is_summary && !is_in_summary(report, id)))
			continue;
		bool with_rss = id == SERIES_LIVE && timeline->series[SERIES_RSS].shown;
		write_chart(timeline, &timeline->series[id], 1 + with_rss, file);
		id += with_rss;
	}
	fputs("</div>\n", file);
}

struct error *report_write_timeline(const struct report *report, FILE *file)
{
	const struct timeline *timeline = report->timeline;
	bool any = false;
	for (size_t id = 0; id < SERIES_COUNT; id++)
		any |= timeline->series[id].shown;
	if (any)
		fprintf(file, "<h2>Over time, in steps of %s</h2>\n",
			format_duration(timeline->step).text);
	else
		fputs("<h2>Nothing was measured over time</h2>\n", file);
	report_write_warnings(&timeline->warnings, file);
	report_write_charts(report, false, file);
	return NULL;
}
