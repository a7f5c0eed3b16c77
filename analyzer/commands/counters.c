#include "analyzer/commands/command.h"
#include "analyzer/views/text/counter_report.h"

enum { SLOWEST_SHOWN = 5, SLOWEST_MAX = 1000 };

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	struct playback *playback = invocation->analysis->playback;
	TRY(playback_require(playback, SOURCE_COUNTERS));
	struct counter_model *model AUTO(counter_model_destroy) = NULL;
	size_t slowest = MIN(options->top ?: SLOWEST_SHOWN, SLOWEST_MAX);
	TRY(counter_model_create(playback, slowest, &model));
	TRY(playback_run(playback));
	struct counter_summary summary CLEANUP(counter_summary_deinit) = { 0 };
	TRY(counter_summary_init(&summary, model));

	TRY(output_open(&invocation->output));
	if (option_given(options, OPTION_JSON))
		counter_report_write_json(&summary, options->top, invocation->output.file);
	else
		counter_report_write_text(&summary, options->top, &invocation->output);
	return output_finish(&invocation->output);
}

const struct command counters_command = {
	.name = "counters",
	.summary = "counters by function and for the whole target, with the slowest calls",
	.examples = "  reel counters trace.reel\n"
		    "  reel counters trace.reel --from 30s --top 20\n",
	.options = TAKES_WINDOW | TAKES(TOP) | TAKES(JSON),
	.run = run,
};
