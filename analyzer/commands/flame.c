#include "analyzer/commands/command.h"
#include "analyzer/views/html/flame_svg.h"

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	TRY(output_refuse_terminal(options->output, "flame.svg"));
	struct analysis *analysis AUTO(analysis_destroy) = NULL;
	struct profile *profile AUTO(profile_destroy) = NULL;
	TRY(read_profile(options, &analysis, &profile));

	struct output output CLEANUP(output_deinit) = { 0 };
	TRY(output_init(&output, options->output));
	TRY(flame_svg_write(profile, output.file));
	return output_finish(&output);
}

const struct command flame_command = {
	.name = "flame",
	.summary = "a flame graph, as an SVG file with zoom and search",
	.examples = "  reel flame trace.reel -o flame.svg\n"
		    "  reel flame trace.reel --of peak --to 1min -o peak.svg\n",
	.options = TAKES_PROFILE | TAKES(OF),
	.run = run,
};
