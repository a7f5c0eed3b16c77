#include "analyzer/commands/command.h"
#include "analyzer/views/text/info_report.h"

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	struct info_report report CLEANUP(info_report_deinit) = { &invocation->output,
								  .top = options->top };
	TRY(info_report_read(&report, invocation->analysis->playback));

	TRY(output_open(&invocation->output));
	if (option_given(options, OPTION_JSON))
		info_report_write_json(&report);
	else
		info_report_write_text(&report);
	return output_finish(&invocation->output);
}

const struct command info_command = {
	.name = "info",
	.summary = "what the trace holds, and how it was recorded",
	.examples = "  reel info trace.reel\n"
		    "  reel info trace.reel --json | jq .events\n",
	.options = TAKES_WINDOW | TAKES_SYMBOLS | TAKES(TOP) | TAKES(JSON),
	.run = run,
};
