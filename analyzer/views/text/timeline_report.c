#include "analyzer/views/text/timeline_report.h"

#include "analyzer/emit/csv.h"
#include "analyzer/playback/event_names.h"
#include "analyzer/views/text/caveats.h"
#include "analyzer/views/text/chart.h"

/* Digits past the thousandths are only the noise of dividing. */
static double value_at(const struct series *series, size_t point)
{
	return round(series->values.items[point] * 1000) / 1000;
}

void timeline_write_json(const struct timeline *timeline, FILE *file)
{
	struct json json = json_begin_document(file);
	json_unsigned(&json, "step_ns", timeline->step);
	json_string_or_null(&json, "space",
			    timeline->heap ? space_name(timeline->heap->live.space) : NULL);
	json_bool(&json, "estimated", timeline->estimated);
	json_bool(&json, "uncertain", timeline->coverage.uncertain);
	coverage_write_json(&timeline->coverage, &json);
	warnings_write_json(&timeline->warnings, &json);
	json_begin_array(&json, "points");
	for (size_t point = 0; point < timeline->points; point++) {
		json_begin_object(&json, NULL);
		json_unsigned(&json, "time_ns", timeline_time(timeline, point));
		for (int id = 0; id < SERIES_COUNT; id++) {
			const struct series *series = &timeline->series[id];
			if (series->shown)
				json_double(&json, series->key, value_at(series, point));
		}
		json_bool(&json, "uncertain", timeline->unseen.values.items[point] > 0);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
}

void timeline_write_csv(const struct timeline *timeline, FILE *file)
{
	warnings_announce(&timeline->warnings, WARNING_REMARK);
	struct csv csv = { .file = file };
	csv_text(&csv, "time_ns");
	for (int id = 0; id < SERIES_COUNT; id++) {
		if (timeline->series[id].shown)
			csv_text(&csv, timeline->series[id].key);
	}
	csv_text(&csv, "uncertain");
	csv_end_row(&csv);
	for (size_t point = 0; point < timeline->points; point++) {
		csv_unsigned(&csv, timeline_time(timeline, point));
		for (int id = 0; id < SERIES_COUNT; id++) {
			if (timeline->series[id].shown)
				csv_double(&csv, value_at(&timeline->series[id], point));
		}
		csv_unsigned(&csv, timeline->unseen.values.items[point] > 0);
		csv_end_row(&csv);
	}
}

void timeline_write_text(const struct timeline *timeline, const struct output *output)
{
	output_print(output, STYLE_BOLD, "Each column is %s", format_duration(timeline->step).text);
	headline_finish(&timeline->coverage, &timeline->warnings, output);
	chart_write(timeline, output);
}
