#include "analyzer/commands/command.h"
#include "analyzer/views/text/top_report.h"

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	struct profile *profile;
	TRY(read_chosen_profile(invocation, &profile));
	TRY(output_open(&invocation->output));
	TRY(option_given(options, OPTION_JSON)
		    ? top_report_write_json(profile, options->top, invocation->output.file)
		    : top_report_write_text(profile, options->top, &invocation->output));
	return output_finish(&invocation->output);
}

const struct command top_command = {
	.name = "top",
	.summary = "the functions that cost most, by themselves and with their callees",
	.examples = "  reel top trace.reel\n"
		    "  reel top trace.reel --of peak\n"
		    "  reel top trace.reel --of off-cpu --ignore wait_for_work\n"
		    "  reel top trace.reel --of temporary --top 50\n",
	.options =
		TAKES_PROFILE | TAKES(MERGE) | TAKES_FILTER | TAKES(OF) | TAKES(TOP) | TAKES(JSON),
	.shows_no_lines = true,
	.run = run,
};
