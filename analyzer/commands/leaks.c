#include "analyzer/commands/command.h"
#include "analyzer/commands/gate.h"
#include "analyzer/views/text/leak_report.h"
#include "analyzer/views/text/memory_headline.h"
#include "analyzer/views/text/suppression_file.h"

static struct error *warn_of_unused(const struct suppressions *suppressions,
				    struct profile *profile)
{
	const char *first = NULL;
	size_t unused = 0;
	VECTOR_FOR_EACH(suppression, &suppressions->list) {
		if (!suppression->used && !unused++)
			first = suppression->pattern;
	}
	if (!unused)
		return NULL;
	return warnings_add(&profile->warnings, WARNING_REMARK, "%s matched nothing%s leak:%s",
			    format_counted(unused, "suppression").text,
			    unused == 1 ? ":" : ", such as", first);
}

static struct error *read_baseline(struct analysis *analysis, struct analysis *baseline,
				   struct profile *profiles[SIDES], struct finding_changes *changes)
{
	baseline->space = analysis->space;
	TRY(profile_read(baseline, COST_LEAKED, &profiles[BEFORE]));
	VECTOR_FOR_EACH(warning, &profiles[BEFORE]->warnings.list) {
		if (warning->level == WARNING_LOUD)
			TRY(warnings_add(&profiles[AFTER]->warnings, WARNING_LOUD, "baseline: %s",
					 warning->text));
	}
	return finding_changes_init(changes, profiles);
}

static struct error *write_suppressions(const struct options *options, struct profile *profile)
{
	struct output output CLEANUP(output_deinit) = { .name = options->written_suppressions };
	struct wanted_findings wanted = {
		.all = !options->fail_on || option_given(options, OPTION_FAIL_OVER),
		.growing = options->fail_on & 1U << FAIL_ON_GROWING,
		.lost = options->fail_on & 1U << FAIL_ON_LOST,
	};
	TRY(output_open(&output));
	TRY(suppression_file_write(profile, wanted, output.file));
	return output_finish(&output);
}

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	struct analysis *analysis = invocation->analysis;
	struct memory_model *memory AUTO(memory_model_destroy) = NULL;
	TRY(analysis_want(analysis, COST_LEAKED));
	if (!analysis->fleet)
		TRY(memory_model_create(analysis, &memory));
	struct profile *profile;
	TRY(profile_read(analysis, COST_LEAKED, &profile));
	struct buffer sentence CLEANUP(buffer_deinit) = { 0 };
	if (memory) {
		struct memory_summary summary = memory_summarize(memory);
		memory_put_sentence(&summary, &sentence);
	}
	TRY(buffer_check(&sentence));
	TRY(warn_of_unused(&analysis->suppressions, profile));
	struct profile *profiles[SIDES] = { NULL, profile };
	struct finding_changes changes CLEANUP(finding_changes_deinit) = { 0 };
	if (invocation->second)
		TRY(read_baseline(analysis, invocation->second, profiles, &changes));
	if (options->written_suppressions)
		TRY(write_suppressions(options, profile));

	bool lists_objects = option_given(options, OPTION_OBJECTS);
	struct leak_report report CLEANUP(leak_report_deinit) = {
		.profile = profile,
		.output = &invocation->output,
		.baseline = invocation->second ? &changes : NULL,
		.memory_sentence = sentence.size ? (const char *)sentence.bytes : NULL,
		.top = options->top,
		/* An object refers to its site by number. */
		.lists_sites = options->group_by == GROUP_BY_SITE || lists_objects,
		.lists_objects = lists_objects,
		.has_json_line = option_given(options, OPTION_WATCH),
		.shows_stacks = option_given(options, OPTION_STACKS),
	};
	TRY(leaked_caches_gather(profile, &report.caches));
	TRY(output_open(&invocation->output));
	TRY(option_given(options, OPTION_JSON) ? leak_report_write_json(&report)
					       : leak_report_write_text(&report));
	TRY(output_finish(&invocation->output));
	invocation->status = gate_judge_leaks(options, &report, profiles);
	return NULL;
}

const struct command leaks_command = {
	.name = "leaks",
	.summary = "where memory grows, is lost or was never freed, the line to fix first",
	.examples = "  reel leaks trace.reel\n"
		    "  reel leaks trace.reel --watch\n"
		    "  reel leaks --merge traces/\n"
		    "  reel leaks trace.reel --from 10s --to 1min --stacks\n"
		    "  reel leaks trace.reel --space slab --older-than 30s --objects\n"
		    "  reel leaks trace.reel --fail-on lost,growing --baseline release.reel\n"
		    "  reel leaks trace.reel --suppressions lsan.supp --fail-over 0\n",
	.options = TAKES_PROFILE | TAKES(MERGE) | TAKES(TOP) | TAKES(JSON) | TAKES(OLDER_THAN) |
		   TAKES(OBJECTS) | TAKES(GROUP_BY) | TAKES(STACKS) | TAKES(FAIL_OVER) |
		   TAKES(FAIL_ON) | TAKES(BASELINE) | TAKES(WRITE_SUPPRESSIONS) | TAKES(WATCH),
	.run = run,
};
