#include "analyzer/commands/command.h"
#include "analyzer/views/text/verify_report.h"

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	struct playback *playback = invocation->analysis->playback;
	struct inventory inventory CLEANUP(inventory_deinit) = { .playback = playback };
	TRY(playback_add_consumer(playback, inventory_consume, &inventory));
	playback->checks_outlines = true;
	TRY(playback_run(playback));

	TRY(output_open(&invocation->output));
	if (option_given(options, OPTION_JSON))
		verify_report_write_json(&inventory, invocation->output.file);
	else
		verify_report_write_text(&inventory, invocation->output.file);
	invocation->status = trace_is_whole(playback->status) ? STATUS_OK : STATUS_NO_ANSWER;
	return output_finish(&invocation->output);
}

const struct command verify_command = {
	.name = "verify",
	.summary = "whether the trace is whole; exits with status 3 if it is cut or damaged",
	.examples = "  reel verify trace.reel\n",
	.options = TAKES(JSON),
	.run = run,
};
