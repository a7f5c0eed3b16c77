#include "analyzer/commands/command.h"
#include "analyzer/edit/baking.h"
#include "analyzer/emit/text.h"
#include "analyzer/views/text/caveats.h"
#include "common/units.h"

static void announce(const struct baked *baked, const char *name)
{
	text_line(stderr, "reel: wrote %s, with lines for %s of %s%s", name,
		  format_count(baked->frames_with_lines).text,
		  format_counted(baked->frames, "frame").text,
		  baked->frames_with_lines < baked->frames ? "; 'reel info' says what is missing"
							   : "");
	if (!trace_is_whole(&baked->status))
		text_line(stderr, "reel: the trace is %s, and so is the new one",
			  baked->status.damaged_places ? "damaged" : "cut short");
}

static struct error *run(struct invocation *invocation)
{
	struct playback *playback = invocation->analysis->playback;
	struct trace_sink sink;
	TRY(output_open_trace(&invocation->output, "symbolize", &sink));
	struct baked baked;
	TRY(bake_trace(playback, sink, &baked));
	warnings_announce(&playback->symbols.warnings, WARNING_REMARK);
	TRY(output_finish(&invocation->output));
	announce(&baked, invocation->output.name);
	return NULL;
}

const struct command symbolize_command = {
	.name = "symbolize",
	.summary = "a copy of the trace with files, lines and inlined frames in it",
	.examples = "  reel symbolize trace.reel -o for-the-bug-report.reel\n"
		    "  reel symbolize trace.reel --debug-dir build -o baked.reel\n",
	.options = TAKES_SYMBOLS,
	.reads_twice = true,
	.run = run,
};
