#include "analyzer/commands/command.h"
#include "analyzer/views/text/folded_stacks.h"

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	struct profile *profile;
	TRY(read_chosen_profile(invocation, &profile));
	TRY(output_open(&invocation->output));
	FILE *file = invocation->output.file;
	TRY(option_given(options, OPTION_JSON) ? folded_write_json(profile, options->top, file)
					       : folded_write_text(profile, options->top, file));
	return output_finish(&invocation->output);
}

const struct command folded_command = {
	.name = "folded",
	.summary = "a line for each stack, as flamegraph.pl, inferno and speedscope read them",
	.examples = "  reel folded trace.reel --of cpu | flamegraph.pl > cpu.svg\n"
		    "  reel folded trace.reel --of allocated -o allocated.folded\n",
	.options =
		TAKES_PROFILE | TAKES(MERGE) | TAKES_FILTER | TAKES(OF) | TAKES(TOP) | TAKES(JSON),
	.shows_no_lines = true,
	.run = run,
};
