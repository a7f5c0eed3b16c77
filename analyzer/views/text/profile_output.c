#include "analyzer/views/text/profile_output.h"

#include "analyzer/playback/event_names.h"
#include "analyzer/views/text/fleet_words.h"

static void put_memory_headline(const struct profile *profile, struct buffer *text)
{
	uint64_t to = profile->playback->selection.to;
	if (profile->scans.refused && !profile_has_scan(profile) && !profile->count) {
		buffer_printf(text, "The scan was refused, so what is lost or held is unknown");
		return;
	}
	if (playback_is_census(profile->playback)) {
		buffer_printf(text, "A census has no allocations or stacks%s",
			      profile_has_scan(profile) ? ": see 'reel holders'" : "");
		return;
	}
	if (profile->saw_nothing) {
		buffer_printf(text,
			      profile->space == SPACE_HEAP ? "No allocation was seen"
							   : "No %s was seen",
			      spaces[profile->space].noun);
		return;
	}
	if (profile->cost == COST_GROWING) {
		if (profile->value)
			buffer_printf(text, "%s%s is in places that grow",
				      profile->estimated ? "About " : "",
				      format_size(profile->value).text);
		else
			buffer_printf(text, "No growth was found");
		return;
	}
	if (!profile->count && cost_is_of_leaks(profile->cost))
		buffer_printf(text, "No %s%s", profile->estimated ? "sampled " : "",
			      spaces[profile->space].noun);
	else if (profile->unit == UNIT_BYTES)
		buffer_printf(text, "%s%s in %s", profile->estimated ? "About " : "",
			      format_size(profile->value).text,
			      format_counted(profile->count, spaces[profile->space].noun).text);
	else
		buffer_printf(text, "%s%s", profile->estimated ? "About " : "",
			      format_counted(profile->count, spaces[profile->space].noun).text);
	if (profile->older_than)
		buffer_printf(text, " older than %s", format_duration(profile->older_than).text);

	const char *verb = profile->unit == UNIT_BYTES || profile->count == 1 ? "was" : "were";
	if (profile->cost == COST_PEAK && profile_is_merged(profile))
		buffer_printf(text, " was live at the recordings' own peaks");
	else if (profile->cost == COST_PEAK)
		buffer_printf(text, " was live at the peak, at %s",
			      format_duration(profile->peak_time).text);
	else if (profile->cost == COST_TEMPORARY)
		buffer_printf(text, " %s freed before the thread's next allocation", verb);
	else if (profile->cost == COST_LOST)
		buffer_printf(text, " is lost");
	else if (profile->cost != COST_LEAKED)
		buffer_printf(text, " %s allocated", verb);
	else if (to < profile->playback->status->end_time)
		buffer_printf(text, " was still live at %s", format_duration(to).text);
	else if (profile->is_running)
		buffer_printf(text, " is still live");
	else
		buffer_printf(text, profile->count ? " was never freed" : " was leaked");
}

static void put_wait_headline(const struct profile *profile, struct buffer *text)
{
	bool is_wall = profile->cost == COST_WALL;
	/* Where samples alone show some threads, others may have had none. */
	bool may_miss_threads = false;
	VECTOR_FOR_EACH(thread, &profile->threads)
		may_miss_threads |= !thread->has_exact_time;
	buffer_printf(text, "%s %s", format_duration(profile->value).text,
		      is_wall ? "of wall time" : "off the CPU");
	if (!profile_is_merged(profile))
		buffer_printf(text, " in %s%s", may_miss_threads ? "at least " : "",
			      format_counted(profile->threads.count, "thread").text);
	buffer_printf(text, ": ");
	if (is_wall)
		buffer_printf(text, "%s on a CPU, ", format_duration(profile->times[ON_CPU]).text);
	buffer_printf(text, "%s blocked, %s in the run queue",
		      format_duration(profile->times[BLOCKED]).text,
		      format_duration(profile->times[IN_RUN_QUEUE]).text);
}

struct error *profile_headline(const struct profile *profile, struct buffer *text)
{
	if (cost_has_waits(profile->cost))
		put_wait_headline(profile, text);
	else if (!cost_rows[profile->cost].is_memory)
		buffer_printf(text, "%s %s in %s", profile_format(profile, profile->value).text,
			      profile->unit == UNIT_NANOSECONDS ? "of CPU time"
								: profile->unit_name,
			      format_counted(profile->count, "sample").text);
	else
		put_memory_headline(profile, text);
	return buffer_check(text);
}

struct error *profile_write_heading(const struct profile *profile, const struct output *output)
{
	struct buffer headline CLEANUP(buffer_deinit) = { 0 };
	TRY(profile_headline(profile, &headline));
	profile_write_heading_with(profile, (const char *)headline.bytes, output);
	return NULL;
}

void profile_write_heading_with(const struct profile *profile, const char *headline,
				const struct output *output)
{
	output_print(output, STYLE_BOLD, "%s", headline);
	fputs(" (", output->file);
	coverage_write_text(&profile->coverage, output->file);
	fputs(profile->uncertain ? ", uncertain)\n" : ")\n", output->file);
	warnings_write_text(&profile->warnings, output);
}

void profile_write_json_margin(const struct profile *profile, struct json *json, const char *key,
			       double variance, uint64_t count)
{
	json_unsigned_if_known(json, key, profile->estimated,
			       profile_margin(profile, variance, count));
}

void profile_write_json_keys(const struct profile *profile, struct json *json)
{
	json_string(json, "of", cost_name(profile->cost));
	json_string_or_null(json, "space", space_name(profile->space));
	json_string(json, "unit", profile->unit_name);
	if (profile->cost == COST_PEAK)
		json_unsigned_if_known(json, "peak_time_ns", !profile_is_merged(profile),
				       profile->peak_time);
	if (cost_is_of_leaks(profile->cost)) {
		json_unsigned(json, "suppressed_bytes", profile->suppressed_bytes);
		json_unsigned(json, "suppressed_blocks", profile->suppressed_blocks);
	}
	json_bool(json, "estimated", profile->estimated);
	profile_write_json_margin(profile, json, "error", profile->variance, profile->count);
	if (!cost_rows[profile->cost].is_memory)
		json_unsigned(json, "margin", profile_margin(profile, profile->variance, 0));
	json_bool(json, "uncertain", profile->uncertain);
	coverage_write_json(&profile->coverage, json);
	warnings_write_json(&profile->warnings, json);
	if (profile_is_merged(profile))
		fleet_write_json(profile, json);
}

struct json profile_begin_json(const struct profile *profile, FILE *file)
{
	struct json json = json_begin_document(file);
	json_unsigned(&json, "total", profile->value);
	json_unsigned(&json, "count", profile->count);
	profile_write_json_keys(profile, &json);
	return json;
}
