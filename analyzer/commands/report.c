#include <string.h>

#include "analyzer/commands/command.h"
#include "analyzer/models/fleet.h"
#include "analyzer/views/html/fleet_page.h"
#include "analyzer/views/html/report.h"
#include "analyzer/views/text/memory_headline.h"

enum { CHART_POINTS = 400, SLOWEST_CALLS = 5 };

static void report_deinit(struct report *report)
{
	buffer_deinit(&report->memory_headline);
	memory_explanation_deinit(&report->explanation);
	holders_deinit(&report->holders);
	timeline_destroy(report->timeline);
	counter_summary_deinit(&report->counters);
	counter_model_destroy(report->counter_model);
	inventory_deinit(&report->inventory);
	warnings_deinit(&report->warnings);
}

static struct error *play(struct report *report, struct analysis *analysis,
			  struct memory_model **memory)
{
	struct playback *playback = analysis->playback;
	report->playback = playback;
	report->inventory.playback = playback;
	TRY(playback_add_consumer(playback, inventory_consume, &report->inventory));
	TRY(timeline_create(analysis, (struct timeline_query){ .cost = COST_COUNT },
			    &report->timeline));
	/* The ledger has the peaks, so the heap model is spared a level for each site. */
	for (int cost = 0; cost < COST_COUNT; cost++) {
		if (cost != COST_PEAK && analysis_offers(analysis, cost))
			TRY(analysis_want(analysis, cost));
	}
	if (playback->header->sources & SOURCE_COUNTERS)
		TRY(counter_model_create(playback, SLOWEST_CALLS, &report->counter_model));
	TRY(ledgers_init(report->ledgers, analysis));
	TRY(memory_model_create(analysis, memory));
	memory_model_want_pins(*memory);
	return playback_run(playback);
}

static struct error *make_profiles(struct report *report, struct analysis *analysis)
{
	for (int cost = 0; cost < COST_COUNT; cost++) {
		const struct profile *leaks = report->profiles[COST_LEAKED];
		bool is_needless =
			(cost == COST_GROWING && !(leaks && leaks->freed_at_shutdown)) ||
			(cost == COST_LOST && !(leaks && classes_have_loss(&leaks->classes)));
		if (analysis_offers(analysis, cost) && !is_needless && !cost_is_sum_of_ledger(cost))
			TRY(profile_of(analysis, cost, &report->profiles[cost]));
	}
	return NULL;
}

/* Unless a shutdown has freed some of it, what grows is a part of the leaks, and judged already. */
static void borrow_growth(struct report *report, struct profile *growth)
{
	const struct profile *leaks = report->profiles[COST_LEAKED];
	if (!leaks || leaks->growth <= 0 || report->profiles[COST_GROWING])
		return;
	*growth = *leaks;
	growth->cost = COST_GROWING;
	growth->value = 0;
	VECTOR_FOR_EACH(entry, &leaks->entries)
		growth->value += entry->is_in_growth ? entry->value : 0;
	report->profiles[COST_GROWING] = growth;
}

static struct error *explain_memory(struct report *report, const struct memory_model *memory)
{
	report->memory = memory_summarize(memory);
	memory_put_headline(&report->memory, &report->memory_headline);
	TRY(buffer_check(&report->memory_headline));
	if (!report->memory_headline.size)
		return NULL;
	TRY(memory_explain(memory, &report->explanation));
	return memory_assess_coverage(report->playback, &report->explanation,
				      &(struct coverage){ 0 });
}

/* The summary has every loud warning, and the remarks on the cost that it leads with. */
static struct error *gather_warnings(struct report *report)
{
	TRY(coverage_assess(report->playback, SOURCE_ALL, false, &report->coverage,
			    &report->warnings));
	for (enum cost cost = 0; cost < COST_COUNT; cost++) {
		if (!report->profiles[cost])
			continue;
		/* One source's losses are among those of all, under another count. */
		VECTOR_FOR_EACH(warning, &report->profiles[cost]->warnings.list) {
			if ((cost == report->lead || warning->level == WARNING_LOUD) &&
			    !warning->is_of_coverage)
				TRY(warnings_add(&report->warnings, warning->level, "%s",
						 warning->text));
		}
	}
	return warnings_merge(&report->warnings, "", &report->counters.warnings);
}

/* The page speaks with one voice, so what the scans have made untrue goes from all of its parts. */
static struct error *amend_warnings(struct report *report, const struct scan_coverage *scans)
{
	for (enum cost cost = 0; cost < COST_COUNT; cost++) {
		struct profile *profile = report->profiles[cost];
		if (profile)
			TRY(scan_coverage_amend(scans, &profile->coverage, &profile->warnings));
	}
	TRY(scan_coverage_amend(scans, &report->timeline->coverage, &report->timeline->warnings));
	return scan_coverage_amend(scans, &report->coverage, &report->warnings);
}

static struct error *add_scans(struct report *report, struct analysis *analysis)
{
	const struct profile *leaks = report->profiles[COST_LEAKED];
	if (!leaks || !profile_has_scan(leaks))
		return NULL;
	TRY(holders_build(&report->holders, analysis));
	return amend_warnings(report, &leaks->scans);
}

static struct error *choose_lead(const struct options *options, struct analysis *analysis,
				 enum cost *lead)
{
	static const enum cost preferred[] = { COST_LEAKED, COST_WALL, COST_OFF_CPU };

	*lead = option_given(options, OPTION_OF) ? options->of : COST_CPU;
	if (option_given(options, OPTION_OF) && cost_rows[*lead].is_memory && *lead != COST_LEAKED)
		return error_create("a report starts with cpu, off-cpu, wall or leaked, and has a "
				    "flame graph of every cost: leave out --of");
	if (option_given(options, OPTION_OF))
		return analysis_want(analysis, *lead);
	for (size_t index = ARRAY_LENGTH(preferred); index--;)
		*lead = analysis_offers(analysis, preferred[index]) ? preferred[index] : *lead;
	return NULL;
}

/* A pipe and a redacted copy have no path, so commands get a placeholder for it. */
static const char *name_in_commands(const struct playback *playback)
{
	bool has_path = strcmp(playback->name, "standard input") != 0 &&
			strcmp(playback->name, REDACTED_COPY_NAME) != 0;
	return has_path ? playback->name : "TRACE";
}

static struct error *run_merged(struct invocation *invocation)
{
	static const enum cost costs[] = { COST_CPU,	   COST_OFF_CPU, COST_WALL, COST_LEAKED,
					   COST_ALLOCATED, COST_GROWING, COST_LOST };

	const struct options *options = &invocation->options;
	struct analysis *analysis = invocation->analysis;
	struct fleet_page page = { .rows = options->top };
	enum cost lead;
	TRY(choose_lead(options, analysis, &lead));
	for (const enum cost *cost = costs; cost < costs + ARRAY_LENGTH(costs); cost++) {
		if (*cost == lead || analysis_offers(analysis, *cost))
			TRY(analysis_want(analysis, *cost));
	}
	TRY(analysis_run(analysis));
	for (const enum cost *cost = costs; cost < costs + ARRAY_LENGTH(costs); cost++) {
		struct profile *profile;
		if (*cost != lead && !fleet_has_merged(analysis->fleet, *cost))
			continue;
		TRY(profile_of(analysis, *cost, &profile));
		page.profiles[*cost] = profile->count || *cost == lead ? profile : NULL;
	}
	page.lead = page.profiles[lead];

	TRY(output_open(&invocation->output));
	TRY(fleet_page_write(&page, invocation->output.file));
	warnings_announce(&page.lead->warnings, WARNING_LOUD);
	return output_finish(&invocation->output);
}

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	if (option_given(options, OPTION_MERGE))
		return run_merged(invocation);

	struct analysis *analysis = invocation->analysis;
	struct ledgers ledgers CLEANUP(ledgers_deinit) = { 0 };
	struct memory_model *memory AUTO(memory_model_destroy) = NULL;
	struct report report CLEANUP(report_deinit) = { .ledgers = &ledgers };
	report.rows = options->top;
	report.trace = name_in_commands(analysis->playback);
	TRY(choose_lead(options, analysis, &report.lead));
	TRY(play(&report, analysis, &memory));
	TRY(make_profiles(&report, analysis));
	TRY(explain_memory(&report, memory));
	TRY(timeline_finish(report.timeline, CHART_POINTS, true));
	if (report.counter_model)
		TRY(counter_summary_init(&report.counters, report.counter_model));
	TRY(gather_warnings(&report));
	TRY(add_scans(&report, analysis));
	TRY(ledgers_finish(&ledgers));
	struct profile growth;
	borrow_growth(&report, &growth);

	TRY(output_open(&invocation->output));
	TRY(report_write(&report, invocation->output.file));
	warnings_announce(&report.warnings, WARNING_LOUD);
	return output_finish(&invocation->output);
}

const struct command report_command = {
	.name = "report",
	.summary = "one HTML page with the timeline, leaks, flame graphs and counters",
	.examples = "  reel report trace.reel -o report.html\n"
		    "  reel report trace.reel --redact -o for-the-bug-report.html\n"
		    "  reel report trace.reel --from 10min --to 12min --pid 4121 -o spike.html\n",
	.options = TAKES_PROFILE | TAKES(MERGE) | TAKES_FILTER | TAKES(OF) | TAKES(TOP) |
		   TAKES(REDACT),
	.example = "report.html",
	.run = run,
};
