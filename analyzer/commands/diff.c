#include <fnmatch.h>

#include "analyzer/commands/gate.h"
#include "analyzer/emit/text.h"
#include "analyzer/views/html/flame_svg.h"
#include "analyzer/views/text/diff_report.h"

static struct error *choose_common_cost(const struct options *options,
					struct analysis *const analyses[SIDES], enum cost *cost)
{
	static const enum cost defaults[] = { COST_LEAKED, COST_CPU, COST_OFF_CPU };

	*cost = chosen_cost(options, analyses[BEFORE]);
	if (*cost == chosen_cost(options, analyses[AFTER]))
		return NULL;
	for (size_t index = 0; index < ARRAY_LENGTH(defaults); index++) {
		enum cost common = defaults[index];
		if (analysis_offers(analyses[BEFORE], common) &&
		    analysis_offers(analyses[AFTER], common) &&
		    !(cost_rows[common].is_memory && options->given & TAKES_FILTER)) {
			*cost = common;
			return NULL;
		}
	}
	return error_create(
		"%s and %s have no cost in common: record both with the same of --heap, "
		"--cpu and --off-cpu",
		analyses[BEFORE]->playback->name, analyses[AFTER]->playback->name);
}

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	bool flame = option_given(options, OPTION_FLAME);
	if (flame && options->given & (TAKES(JSON) | TAKES(TOP)))
		return error_create("--flame draws all stacks as SVG: leave out --json and --top");
	if (flame)
		TRY(output_refuse_terminal(&invocation->output, "diff.svg"));
	else if (options->output && fnmatch("*.svg", options->output, 0) == 0)
		text_line(stderr, "reel: %s will hold no picture: add --flame", options->output);
	struct analysis *analyses[SIDES] = {
		[BEFORE] = invocation->analysis, [AFTER] = invocation->second
	};
	enum cost cost;
	TRY(choose_common_cost(options, analyses, &cost));
	struct comparison *comparison AUTO(comparison_destroy) = NULL;
	TRY(comparison_create(analyses, cost, &comparison));

	TRY(output_open(&invocation->output));
	if (flame)
		TRY(flame_svg_write_comparison(comparison, invocation->output.file));
	else if (option_given(options, OPTION_JSON))
		diff_write_json(comparison, options->top, invocation->output.file);
	else
		TRY(diff_write_text(comparison, options->top, &invocation->output));
	TRY(output_finish(&invocation->output));
	invocation->status = gate_judge_change(options, comparison);
	return NULL;
}

const struct command diff_command = {
	.name = "diff",
	.summary = "what changed between two traces, by function names",
	.examples = "  reel diff before.reel after.reel\n"
		    "  reel diff before.reel after.reel --of allocated --top 50\n"
		    "  reel diff before.reel after.reel --fail-over 1MiB\n"
		    "  reel diff before.reel after.reel --flame -o diff.svg\n",
	.options = TAKES_PROFILE | TAKES_FILTER | TAKES(OF) | TAKES(TOP) | TAKES(JSON) |
		   TAKES(FLAME) | TAKES(FAIL_OVER),
	.compares = true,
	.run = run,
};
