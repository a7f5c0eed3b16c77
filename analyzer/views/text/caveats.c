#include "analyzer/views/text/caveats.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/emit/text.h"
#include "analyzer/playback/image_names.h"
#include "common/units.h"

/* A process goes by its last program. */
static void write_several(const struct playback *playback, FILE *file)
{
	const struct catalog *catalog = playback->catalog;
	struct map programs CLEANUP(map_deinit) = { 0 };
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_IMAGES); id++) {
		const struct image *image = catalog_image(catalog, id);
		if (playback_selects(playback, id))
			error_destroy(map_set(&programs, image->pid, image->executable));
	}
	uint64_t program = programs.count ? map_next(&programs, 0)->value : 0;
	MAP_FOR_EACH(entry, &programs)
		program = entry->value == program ? program : 0;
	text_print(file, "%s processes%s%s, ", format_count(programs.count).text,
		   program ? " of " : "", basename(catalog_string(catalog, program)));
}

static void write_recordings(const struct coverage *coverage, FILE *file)
{
	struct unit_text shortest = format_duration(coverage->shortest);
	struct unit_text longest = format_duration(coverage->longest);
	bool differ = strcmp(shortest.text, longest.text) != 0;
	fprintf(file, "%s of %s%s%s from %s, ",
		format_counted(coverage->recordings, "recording").text, differ ? shortest.text : "",
		differ ? " to " : "", longest.text, format_counted(coverage->hosts, "host").text);
}

static void write_window(const struct playback *playback, FILE *file)
{
	if (playback_start(playback))
		fprintf(file, "%s to ", format_duration(playback_start(playback)).text);
	fprintf(file, "%s, ", format_duration(playback_end(playback)).text);
	uint32_t image = playback_sole_image(playback);
	const char *name = image_short_name(playback->catalog, image);
	if (image)
		text_print(file, "pid %" PRIu32 "%s%s, ",
			   catalog_image(playback->catalog, image)->pid, *name ? " " : "", name);
	else if (catalog_count(playback->catalog, TABLE_IMAGES) > 1)
		write_several(playback, file);
}

void coverage_write_text(const struct coverage *coverage, FILE *file)
{
	const struct playback *playback = coverage->playback;
	if (coverage->recordings)
		write_recordings(coverage, file);
	else
		write_window(playback, file);
	if (coverage->lost)
		fprintf(file, "%s lost", format_counted(coverage->lost, "event").text);
	if (coverage->gaps)
		fprintf(file, "%s%s", coverage->lost ? ", " : "",
			format_counted(coverage->gaps, "gap").text);
	if (!coverage->lost && !coverage->gaps)
		fputs(trace_is_whole(playback->status) ? "no events lost" : "incomplete trace",
		      file);
}

void coverage_write_json(const struct coverage *coverage, struct json *json)
{
	json_unsigned(json, "from_ns", playback_start(coverage->playback));
	json_unsigned(json, "to_ns", playback_end(coverage->playback));
	json_bool(json, "complete", trace_is_whole(coverage->playback->status));
	json_unsigned(json, "lost", coverage->lost);
}

struct error *capture_coverage(struct capture *capture, const struct coverage *coverage)
{
	TRY(capture_begin(capture));
	coverage_write_text(coverage, capture->file);
	return capture_end(capture);
}

void headline_finish(const struct coverage *coverage, const struct warnings *warnings,
		     const struct output *output)
{
	fputs(" (", output->file);
	coverage_write_text(coverage, output->file);
	fputs(")\n", output->file);
	warnings_write_text(warnings, output);
}

struct error *coverage_announce(const struct playback *playback)
{
	struct coverage coverage;
	struct warnings warnings CLEANUP(warnings_deinit) = { 0 };
	TRY(coverage_assess(playback, SOURCE_ALL, false, &coverage, &warnings));
	if (playback->header->sample_interval)
		TRY(warnings_add(&warnings, WARNING_REMARK,
				 "only about one allocation per %s was recorded",
				 format_size(playback->header->sample_interval).text));
	warnings_announce(&warnings, WARNING_REMARK);
	return NULL;
}

void warnings_announce(const struct warnings *warnings, enum warning_level least)
{
	VECTOR_FOR_EACH(warning, &warnings->list) {
		if (least == WARNING_REMARK || warning->level == WARNING_LOUD)
			text_line(stderr, "reel: %s", warning->text);
	}
}

void warnings_write_text(const struct warnings *warnings, const struct output *output)
{
	VECTOR_FOR_EACH(warning, &warnings->list) {
		bool loud = warning->level == WARNING_LOUD;
		output_print(output, loud ? STYLE_YELLOW : STYLE_FAINT, "%s: %s",
			     loud ? "warning" : "note", warning->text);
		putc('\n', output->file);
	}
	if (!output_shares_stderr(output))
		warnings_announce(warnings, WARNING_LOUD);
}

void warnings_write_json(const struct warnings *warnings, struct json *json)
{
	warnings_announce(warnings, WARNING_LOUD);
	json_begin_array(json, "warnings");
	VECTOR_FOR_EACH(warning, &warnings->list)
		json_string(json, NULL, warning->text);
	json_end_array(json);
}
