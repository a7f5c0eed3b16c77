#include "analyzer/commands/command.h"
#include "analyzer/views/html/flame_svg.h"

static struct error *run(struct invocation *invocation)
{

	struct profile *profile;
	TRY(read_chosen_profile(invocation, &profile));

	TRY(output_open(&invocation->output));
	TRY(flame_svg_write(profile, invocation->output.file));
	return output_finish(&invocation->output);
}

const struct command flame_command = {
	.name = "flame",
	.summary = "a flame graph, as an SVG file with zoom and search",
	.examples = "  reel flame trace.reel -o flame.svg\n"
		    "  reel flame trace.reel --of peak --to 1min -o peak.svg\n",
	.options = TAKES_PROFILE | TAKES(MERGE) | TAKES_FILTER | TAKES(OF),
	.example = "flame.svg",
	.run = run,
};
