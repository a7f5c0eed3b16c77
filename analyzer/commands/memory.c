#include "analyzer/commands/command.h"
#include "analyzer/views/text/memory_headline.h"
#include "analyzer/views/text/memory_report.h"

static struct error *run(struct invocation *invocation)
{
	struct playback *playback = invocation->analysis->playback;
	TRY(playback_require(playback, SOURCE_HEAP));
	struct memory_model *model AUTO(memory_model_destroy) = NULL;
	TRY(memory_model_create(invocation->analysis, &model));
	memory_model_want_pins(model);
	TRY(playback_run(playback));

	struct memory_report report CLEANUP(
		memory_report_deinit) = { invocation->options.top, &playback->symbols,
					  &invocation->output, .summary = memory_summarize(model) };
	TRY(memory_explain(model, &report.explanation));
	TRY(own_frames_init(&report.own, invocation->analysis->heap,
			    &invocation->options.wrappers));
	TRY(memory_assess_coverage(playback, &report.explanation, &report.coverage));
	memory_put_headline(&report.summary, &report.headline);
	TRY(buffer_check(&report.headline));

	TRY(output_open(&invocation->output));
	if (option_given(&invocation->options, OPTION_JSON))
		memory_report_write_json(&report);
	else
		TRY(memory_report_write_text(&report));
	return output_finish(&invocation->output);
}

const struct command memory_command = {
	.name = "memory",
	.summary = "what the RSS is made of, and which part grew",
	.examples = "  reel memory trace.reel\n"
		    "  reel memory trace.reel --from 1min --pid 4121\n",
	.options = TAKES_WINDOW | TAKES_SYMBOLS | TAKES(WRAPPER) | TAKES(TOP) | TAKES(JSON),
	.run = run,
};
