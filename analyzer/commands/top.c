#include "analyzer/commands/command.h"
#include "analyzer/emit/text.h"
#include "analyzer/models/function_costs.h"
#include "analyzer/symbols/abbreviate.h"
#include "analyzer/views/text/profile_output.h"
#include "analyzer/views/text/wait_output.h"

enum { FUNCTIONS_SHOWN = 20, THREADS_SHOWN = 10, NAME_COLUMN_MAX_WIDTH = 48 };

static void write_json(const struct profile *profile, const function_costs *costs, size_t shown,
		       size_t threads_shown, FILE *file)
{
	struct json json = json_begin_document(file);
	json_unsigned(&json, "total", profile->value);
	json_unsigned(&json, "count", profile->count);
	profile_write_json_keys(profile, &json);
	json_begin_array(&json, "functions");
	for (size_t index = 0; index < shown; index++) {
		const struct function_cost *cost = &costs->items[index];
		json_begin_object(&json, NULL);
		json_string(&json, "function", function_cost_name(cost));
		json_string_or_null(&json, "module",
				    cost->function ? cost->function->module_path : NULL);
		json_bool(&json, "kernel", cost->function && cost->function->kernel);
		json_unsigned(&json, "self", cost->self);
		json_unsigned(&json, "total", cost->total);
		json_unsigned(&json, "self_count", cost->self_count);
		json_unsigned(&json, "total_count", cost->total_count);
		profile_write_json_margin(profile, &json, "self_error", cost->self_variance,
					  cost->self_count);
		if (!cost_rows[profile->cost].is_memory)
			json_unsigned(&json, "self_margin",
				      profile_margin(profile, cost->self_variance, 0));
		json_bool(&json, "uncertain", cost->uncertain);
		if (cost_has_waits(profile->cost))
			function_waits_write_json(cost, &json);
		json_end_object(&json);
	}
	json_end_array(&json);
	if (cost_has_waits(profile->cost))
		thread_times_write_json(profile, threads_shown, &json);
	json_end_object(&json);
}

static void write_value(const struct profile *profile, uint64_t value, FILE *file)
{
	double share = profile->value ? (double)value / (double)profile->value : 0;
	fprintf(file, "%14s %5.1f%%", profile_format(profile, value).text, 100 * share);
}

static struct error *write_table(const struct profile *profile, const function_costs *costs,
				 size_t shown, const struct output *output)
{
	FILE *file = output->file;
	size_t width = 0;
	for (size_t index = 0; index < shown; index++) {
		size_t needed = text_width(ABBREVIATED(function_cost_name(&costs->items[index])));
		width = MAX(width, needed <= NAME_COLUMN_MAX_WIDTH ? needed : 0);
	}
	if (shown)
		fprintf(file, "\n%14s %20s         function\n", "self", "total");
	for (size_t index = 0; index < shown; index++) {
		const struct function_cost *cost = &costs->items[index];
		write_value(profile, cost->self, file);
		write_value(profile, cost->total, file);
		fputs("  ", file);
		text_put_padded(file, ABBREVIATED(function_cost_name(cost)), width);
		output_print(output, STYLE_FAINT, "   %s%s",
			     cost->function ? cost->function->module_name : "",
			     cost->uncertain ? " (uncertain)" : "");
		function_waits_write_text(cost, output);
		putc('\n', file);
		TRY(waiter_callers_write_text(profile, cost, file));
	}
	if (shown < costs->count)
		fprintf(file, "\n... and %s more: see them with --top %zu\n",
			format_count(costs->count - shown).text, costs->count);
	return NULL;
}

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	struct profile *profile;
	TRY(profile_read(invocation->analysis, chosen_cost(options, invocation->analysis),
			 &profile));
	function_costs costs CLEANUP(vector_deinit) = { 0 };
	TRY(function_costs_gather(profile, &costs));
	/* Few functions wait, and the frames that all stacks share would fill the other rows. */
	while (cost_has_waits(profile->cost) && !option_given(options, OPTION_JSON) &&
	       costs.count && !costs.items[costs.count - 1].self)
		costs.count--;

	TRY(output_open(&invocation->output));
	size_t shown = options_row_limit(options, costs.count, FUNCTIONS_SHOWN);
	size_t threads_shown = options_row_limit(options, profile->threads.count, THREADS_SHOWN);
	if (option_given(options, OPTION_JSON)) {
		write_json(profile, &costs, shown, threads_shown, invocation->output.file);
	} else {
		TRY(profile_write_heading(profile, &invocation->output));
		TRY(write_table(profile, &costs, shown, &invocation->output));
		thread_times_write_text(profile, threads_shown, &invocation->output);
	}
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
