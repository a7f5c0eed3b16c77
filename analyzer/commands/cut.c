#include "analyzer/edit/cut.h"
#include "analyzer/commands/command.h"
#include "analyzer/emit/text.h"
#include "analyzer/emit/trace_output.h"
#include "common/units.h"

static void announce(const struct cut *cut, const char *name)
{
	const struct playback *playback = cut->playback;
	text_line(stderr, "reel: wrote %s: %s event%s from %s to %s, and %s earlier live block%s",
		  name, format_count(cut->events).text, plural(cut->events),
		  format_duration(playback_start(playback)).text,
		  format_duration(playback_end(playback)).text, format_count(cut->blocks).text,
		  plural(cut->blocks));
	if (cut->damaged || cut_stops_early(playback))
		text_line(stderr, "reel: %s is %s, and so is the new trace", playback->name,
			  cut->damaged ? "damaged" : "cut short");
	else if (playback->status->damaged_places)
		text_line(stderr, "reel: %s is damaged (%s); the new trace has what is intact",
			  playback->name, playback->status->first_damage);
}

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	TRY(trace_output_check(options->output, "cut"));
	struct playback *playback AUTO(playback_destroy) = NULL;
	TRY(open_playback(options, &playback));
	struct output output CLEANUP(output_deinit) = { 0 };
	TRY(output_init_private(&output, options->output));
	struct cut cut CLEANUP(cut_deinit) = { 0 };
	TRY(cut_init(&cut, playback, option_given(options, OPTION_REDACT),
		     trace_output_sink(&output)));

	TRY(playback_run(playback));
	TRY(output_finish(&output));
	announce(&cut, output.name);
	return NULL;
}

const struct command cut_command = {
	.name = "cut",
	.summary = "a smaller trace: a span of time, some processes, or one fit for sharing",
	.examples = "  reel cut trace.reel --from 10min --to 11min -o spike.reel\n"
		    "  reel cut trace.reel --pid 4121 --redact -o for-the-bug-report.reel\n",
	.options = TAKES_WINDOW | TAKES(REDACT),
	.run = run,
};
