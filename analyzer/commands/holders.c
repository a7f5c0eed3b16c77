#include "analyzer/commands/command.h"
#include "analyzer/views/text/holder_report.h"

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	struct holders holders CLEANUP(holders_deinit) = { 0 };
	TRY(holders_read(&holders, invocation->analysis));

	struct holder_report report CLEANUP(holder_report_deinit) = {
		.holders = &holders,
		.symbols = &holders.playback->symbols,
		.output = &invocation->output,
		.top = options->top,
	};
	TRY(output_open(&invocation->output));
	TRY(option_given(options, OPTION_JSON) ? holder_report_write_json(&report)
					       : holder_report_write_text(&report));
	return output_finish(&invocation->output);
}

const struct command holders_command = {
	.name = "holders",
	.summary = "who keeps the live memory, as a tree from the roots of a scan",
	.examples = "  reel holders trace.reel\n"
		    "  reel holders trace.reel --from 10min --command server --top 60\n",
	.options = TAKES_WINDOW | TAKES_SYMBOLS | TAKES(WRAPPER) | TAKES(TOP) | TAKES(JSON),
	.run = run,
};
