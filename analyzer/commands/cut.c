#include "analyzer/edit/cut.h"
#include "analyzer/commands/command.h"
#include "analyzer/emit/text.h"
#include "common/units.h"

static void announce(const struct cut *cut, const char *name)
{
	const struct playback *playback = cut->playback;
	text_line(stderr, "reel: wrote %s: %s from %s to %s, and %s", name,
		  format_counted(cut->events, "event").text,
		  format_duration(playback_start(playback)).text,
		  format_duration(playback_end(playback)).text,
		  format_counted(cut->blocks, "earlier live block").text);
	if (cut->indexes)
		text_line(stderr, "reel: its index has %s%s",
			  format_counted(cut->index_checkpoints, "checkpoint").text,
			  cut->index_checkpoints ? "" : ", since none would spare much reading");
	if (cut->damaged || playback_stops_early(playback))
		text_line(stderr, "reel: %s is %s, and so is the new trace", playback->name,
			  cut->damaged ? "damaged" : "cut short");
	else if (playback->status->damaged_places)
		text_line(stderr, "reel: %s is damaged (%s); the new trace has what is intact",
			  playback->name, playback->status->first_damage);
}

static struct error *run(struct invocation *invocation)
{
	struct playback *playback = invocation->analysis->playback;
	struct trace_sink sink;
	TRY(output_open_trace(&invocation->output, "cut", &sink));
	struct cut cut CLEANUP(cut_deinit) = { 0 };
	const struct options *options = &invocation->options;
	unsigned features = (option_given(options, OPTION_REDACT) ? CUT_REDACTS : 0) |
			    (option_given(options, OPTION_INDEX) ? CUT_INDEXES : 0);
	TRY(cut_init(&cut, playback, features, sink));
	TRY(playback_run(playback));
	TRY(output_finish(&invocation->output));
	announce(&cut, invocation->output.name);
	return NULL;
}

const struct command cut_command = {
	.name = "cut",
	.summary = "a smaller trace: a span of time, some processes, or one fit for sharing",
	.examples = "  reel cut trace.reel --from 10min --to 11min -o spike.reel\n"
		    "  reel cut trace.reel --pid 4121 --redact -o for-the-bug-report.reel\n"
		    "  reel cut trace.reel --index -o indexed.reel\n",
	.options = TAKES_WINDOW | TAKES(REDACT) | TAKES(INDEX),
	.redacts_itself = true,
	.run = run,
};
