#include "analyzer/views/text/top_report.h"

#include "analyzer/emit/text.h"
#include "analyzer/models/function_costs.h"
#include "analyzer/symbols/abbreviate.h"
#include "analyzer/views/text/profile_output.h"
#include "analyzer/views/text/wait_output.h"

enum { FUNCTIONS_SHOWN = 20, THREADS_SHOWN = 10, NAME_COLUMN_MAX_WIDTH = 48 };

struct error *top_report_write_json(const struct profile *profile, uint64_t top, FILE *file)
{
	function_costs costs CLEANUP(vector_deinit) = { 0 };
	TRY(function_costs_gather(profile, &costs));
	struct json json = profile_begin_json(profile, file);
	json_begin_array(&json, "functions");
	for (size_t index = 0; index < MIN(costs.count, top ?: SIZE_MAX); index++) {
		const struct function_cost *cost = &costs.items[index];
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
		thread_times_write_json(profile, MIN(profile->threads.count, top ?: SIZE_MAX),
					&json);
	json_end_object(&json);
	return NULL;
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

struct error *top_report_write_text(const struct profile *profile, uint64_t top,
				    const struct output *output)
{
	function_costs costs CLEANUP(vector_deinit) = { 0 };
	TRY(function_costs_gather(profile, &costs));
	/* Few functions wait, and the frames that all stacks share would fill the other rows. */
	while (cost_has_waits(profile->cost) && costs.count && !costs.items[costs.count - 1].self)
		costs.count--;
	TRY(profile_write_heading(profile, output));
	TRY(write_table(profile, &costs, MIN(costs.count, top ?: FUNCTIONS_SHOWN), output));
	thread_times_write_text(profile, MIN(profile->threads.count, top ?: THREADS_SHOWN), output);
	return NULL;
}
