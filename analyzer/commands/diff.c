#include "analyzer/commands/command.h"
#include "analyzer/emit/text.h"
#include "analyzer/models/comparison.h"
#include "analyzer/playback/event_names.h"
#include "analyzer/symbols/abbreviate.h"
#include "analyzer/views/html/flame_svg.h"
#include "analyzer/views/text/profile_output.h"

enum { FUNCTIONS_SHOWN = 20, STACKS_SHOWN = 5 };

static void write_json_change(struct json *json, uint64_t before, uint64_t after)
{
	json_unsigned(json, "before", before);
	json_unsigned(json, "after", after);
	json_signed(json, "change", (int64_t)(after - before));
}

static void write_json_stack(const struct comparison *comparison, uint32_t node, struct json *json)
{
	const struct path_cost *before = &comparison->costs[BEFORE].items[node];
	const struct path_cost *after = &comparison->costs[AFTER].items[node];
	json_begin_object(json, NULL);
	write_json_change(json, before->value, after->value);
	json_bool(json, "uncertain", before->uncertain || after->uncertain);
	json_begin_array(json, "stack");
	for (; node; node = name_tree_node(&comparison->tree, node)->parent) {
		json_begin_object(json, NULL);
		json_string(json, "function", name_tree_name(&comparison->tree, node));
		json_end_object(json);
	}
	json_end_array(json);
	json_end_object(json);
}

/* The margin of the change, which is 0 unless a trace was sampled. */
static uint64_t margin_of(const struct comparison *comparison)
{
	return margin_of_error(comparison->profiles[BEFORE]->variance +
			       comparison->profiles[AFTER]->variance);
}

static void write_json(const struct comparison *comparison, uint64_t top, FILE *file)
{
	const struct profile *before = comparison->profiles[BEFORE];
	const struct profile *after = comparison->profiles[AFTER];
	struct json json = json_begin_document(file);
	write_json_change(&json, before->value, after->value);
	json_string(&json, "of", cost_name(after->cost));
	json_string_or_null(&json, "space", space_name(after->space));
	json_string(&json, "unit", after->unit_name);
	json_bool(&json, "estimated", before->estimated || after->estimated);
	json_unsigned_or_null(&json, "error", margin_of(comparison));
	json_bool(&json, "uncertain", before->uncertain || after->uncertain);
	json_bool(&json, "complete",
		  trace_is_whole(before->playback->status) &&
			  trace_is_whole(after->playback->status));
	json_unsigned(&json, "lost", before->coverage.lost + after->coverage.lost);
	warnings_write_json(&comparison->warnings, &json);

	json_begin_array(&json, "functions");
	for (size_t index = 0; index < MIN(comparison->functions.count, top); index++) {
		const struct function_change *change = &comparison->functions.items[index];
		json_begin_object(&json, NULL);
		json_string(&json, "function", change->name);
		write_json_change(&json, change->self[BEFORE], change->self[AFTER]);
		json_begin_object(&json, "total");
		write_json_change(&json, change->total[BEFORE], change->total[AFTER]);
		json_end_object(&json);
		json_bool(&json, "uncertain", change->uncertain);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_begin_array(&json, "stacks");
	for (size_t index = 0; index < MIN(comparison->stacks.count, top); index++)
		write_json_stack(comparison, comparison->stacks.items[index], &json);
	json_end_array(&json);
	json_end_object(&json);
}

static void write_change(const struct profile *profile, uint64_t before, uint64_t after, int width,
			 const struct output *output)
{
	char text[sizeof(struct unit_text) + 1] = "0";
	if (before != after) {
		snprintf(text, sizeof(text), "%c%s", after > before ? '+' : '-',
			 profile_format(profile, change_size(before, after)).text);
		output_style(output, after > before ? STYLE_RED : STYLE_GREEN);
	}
	fprintf(output->file, "%*s", width, text);
	output_style(output, STYLE_PLAIN);
}

static struct error *write_heading(const struct comparison *comparison, const struct output *output)
{
	const struct profile *before = comparison->profiles[BEFORE];
	const struct profile *after = comparison->profiles[AFTER];
	FILE *file = output->file;
	fprintf(file, "%s: ", cost_name(after->cost));
	if (before->value == after->value)
		fputs("no change in the total", file);
	else
		write_change(after, before->value, after->value, 0, output);
	if (before->value && before->value != after->value)
		fprintf(file, " (%+.1f%%)",
			100 * ((double)after->value / (double)before->value - 1));
	if (margin_of(comparison))
		fprintf(file, ", give or take %s",
			profile_format(after, margin_of(comparison)).text);
	fputs(before->uncertain || after->uncertain ? ", uncertain\n" : "\n", file);

	for (int side = BEFORE; side < SIDES; side++) {
		const struct profile *profile = comparison->profiles[side];
		struct buffer headline CLEANUP(buffer_deinit) = { 0 };
		TRY(profile_headline(profile, &headline));
		text_print(file, "  %-7s %s (",
			   side == BEFORE ? "before:" : "after:", (const char *)headline.bytes);
		coverage_write_text(&profile->coverage, file);
		fputs(")\n", file);
	}
	warnings_write_text(&comparison->warnings, output);
	return NULL;
}

static void write_functions(const struct comparison *comparison, const struct options *options,
			    const struct output *output)
{
	const struct profile *profile = comparison->profiles[AFTER];
	size_t shown = options_row_limit(options, comparison->functions.count, FUNCTIONS_SHOWN);
	for (size_t index = 0; index < shown; index++) {
		const struct function_change *change = &comparison->functions.items[index];
		if (change->self[BEFORE] == change->self[AFTER] &&
		    change->total[BEFORE] == change->total[AFTER])
			break;
		if (!index)
			fprintf(output->file, "\n%14s %14s %14s %14s  function\n", "self change",
				"before", "after", "total change");
		write_change(profile, change->self[BEFORE], change->self[AFTER], 14, output);
		fprintf(output->file, " %14s %14s ",
			profile_format(profile, change->self[BEFORE]).text,
			profile_format(profile, change->self[AFTER]).text);
		write_change(profile, change->total[BEFORE], change->total[AFTER], 14, output);
		text_line(output->file, "  %s%s", ABBREVIATED(change->name),
			  change->uncertain ? " (uncertain)" : "");
	}
}

static void write_stacks(const struct comparison *comparison, const struct options *options,
			 const struct output *output)
{
	const struct profile *profile = comparison->profiles[AFTER];
	size_t shown = options_row_limit(options, comparison->stacks.count, STACKS_SHOWN);
	for (size_t index = 0; index < shown; index++) {
		uint32_t node = comparison->stacks.items[index];
		const struct path_cost *before = &comparison->costs[BEFORE].items[node];
		const struct path_cost *after = &comparison->costs[AFTER].items[node];
		if (before->value == after->value)
			break;
		putc('\n', output->file);
		int indent = fprintf(output->file, "%zu. ", index + 1) + 2;
		write_change(profile, before->value, after->value, 0, output);
		fprintf(output->file, ", from %s to %s%s\n",
			profile_format(profile, before->value).text,
			profile_format(profile, after->value).text,
			before->uncertain || after->uncertain ? ", uncertain" : "");
		for (; node; node = name_tree_node(&comparison->tree, node)->parent)
			text_line(output->file, "%*s%s", indent, "",
				  ABBREVIATED(name_tree_name(&comparison->tree, node)));
	}
}

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	bool flame = option_given(options, OPTION_FLAME);
	if (flame && options->given & (TAKES(JSON) | TAKES(TOP)))
		return error_create("--flame draws all stacks as SVG: leave out --json and --top");
	if (flame)
		TRY(output_refuse_terminal(&invocation->output, "diff.svg"));
	struct analysis *analyses[SIDES] = {
		[BEFORE] = invocation->analysis, [AFTER] = invocation->second
	};
	enum cost cost = chosen_cost(options, analyses[BEFORE]);
	if (cost != chosen_cost(options, analyses[AFTER]))
		cost = COST_LEAKED;
	struct comparison *comparison AUTO(comparison_destroy) = NULL;
	TRY(comparison_create(analyses, cost, &comparison));

	TRY(output_open(&invocation->output));
	if (flame) {
		TRY(flame_svg_write_comparison(comparison, invocation->output.file));
	} else if (option_given(options, OPTION_JSON)) {
		write_json(comparison, options->top, invocation->output.file);
	} else {
		TRY(write_heading(comparison, &invocation->output));
		write_functions(comparison, options, &invocation->output);
		write_stacks(comparison, options, &invocation->output);
	}
	return output_finish(&invocation->output);
}

const struct command diff_command = {
	.name = "diff",
	.summary = "what changed between two traces, by function names",
	.examples = "  reel diff before.reel after.reel\n"
		    "  reel diff before.reel after.reel --of allocated --top 50\n"
		    "  reel diff before.reel after.reel --flame -o diff.svg\n",
	.options = TAKES_PROFILE | TAKES(OF) | TAKES(TOP) | TAKES(JSON) | TAKES(FLAME),
	.shows_no_lines = true,
	.compares = true,
	.run = run,
};
