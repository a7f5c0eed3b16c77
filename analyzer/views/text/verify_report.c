#include "analyzer/views/text/verify_report.h"

#include "analyzer/emit/json.h"
#include "analyzer/emit/text.h"
#include "common/units.h"

void verify_report_write_json(const struct inventory *inventory, FILE *file)
{
	const struct trace_status *status = inventory->playback->status;
	struct json json = json_begin_document(file);
	json_bool(&json, "complete", trace_is_whole(status));
	json_bool(&json, "ended", status->ended);
	json_bool(&json, "continues", status->continues);
	json_unsigned(&json, "damaged_places", status->damaged_places);
	json_string_or_null(&json, "first_damage", status->first_damage);
	json_unsigned(&json, "from_ns", status->start_time);
	json_unsigned(&json, "duration_ns", status->end_time - status->start_time);
	json_unsigned(&json, "events", inventory->total);
	json_unsigned(&json, "chunks", status->chunks);
	json_unsigned(&json, "segments", status->segments);
	json_unsigned(&json, "file_bytes", status->bytes);
	json_end_object(&json);
}

void verify_report_write_text(const struct inventory *inventory, FILE *file)
{
	const struct trace_status *status = inventory->playback->status;
	text_print(file, "%s is ", inventory->playback->name);
	if (status->damaged_places)
		text_print(file, "damaged in %s (%s)%s",
			   format_counted(status->damaged_places, "place").text,
			   status->first_damage, status->ended ? "" : " and ");
	if (!status->ended)
		fputs("cut short", file);
	fprintf(file, "%s %s over %s, in %s\n",
		trace_is_whole(status) ? "whole:" : "; the intact part has",
		format_counted(inventory->total, "event").text,
		format_duration(status->end_time - status->start_time).text,
		format_counted(status->chunks, "chunk").text);
	if (status->start_time)
		fprintf(file, "The recording began %s earlier.\n",
			format_duration(status->start_time).text);
	if (status->continues)
		fputs("The recording goes on in a file that was not given.\n", file);
}
