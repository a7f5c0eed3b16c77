#include "analyzer/playback/event_names.h"
#include "analyzer/views/text/caveats.h"
#include "analyzer/views/text/diff_report.h"

static void write_change(const struct comparison *comparison, const struct change *change,
			 struct json *json)
{
	json_unsigned(json, "before", change->values[BEFORE]);
	json_unsigned(json, "after", change->values[AFTER]);
	json_signed(json, "change", (int64_t)(change->values[AFTER] - change->values[BEFORE]));
	json_unsigned(json, "expected", change_expected(change));
	json_bool(json, "within_noise", change_is_noise(comparison, change));
}

static void write_finding(const struct comparison *comparison,
			  const struct changed_finding *finding, struct json *json)
{
	json_begin_object(json, NULL);
	json_string(json, "function", finding->sides->function);
	write_change(comparison, &finding->change, json);
	for (int side = BEFORE; side < SIDES; side++)
		json_double(json,
			    side == BEFORE ? "before_bytes_per_second" : "after_bytes_per_second",
			    finding->sides->is_growing[side] ? finding->sides->rate[side] : NAN);
	json_bool(json, "uncertain", finding->change.uncertain);
	json_end_object(json);
}

static void write_function(const struct comparison *comparison,
			   const struct function_change *function, struct json *json)
{
	json_begin_object(json, NULL);
	json_string(json, "function", function->name);
	write_change(comparison, &function->self, json);
	json_begin_object(json, "total");
	write_change(comparison, &function->total, json);
	json_end_object(json);
	json_bool(json, "uncertain", function->total.uncertain);
	json_end_object(json);
}

static void write_stack(const struct comparison *comparison, const struct stack_change *stack,
			struct json *json)
{
	json_begin_object(json, NULL);
	write_change(comparison, &stack->change, json);
	json_bool(json, "uncertain", stack->change.uncertain);
	json_begin_array(json, "stack");
	for (uint32_t node = stack->node; node;
	     node = name_tree_node(&comparison->tree, node)->parent) {
		json_begin_object(json, NULL);
		json_string(json, "function", name_tree_name(&comparison->tree, node));
		json_end_object(json);
	}
	json_end_array(json);
	json_end_object(json);
}

void diff_write_json(const struct comparison *comparison, uint64_t top, FILE *file)
{
	const struct profile *before = comparison->profiles[BEFORE];
	const struct profile *after = comparison->profiles[AFTER];
	bool estimated = before->estimated || after->estimated;
	struct json json = json_begin_document(file);
	write_change(comparison, &comparison->total, &json);
	json_unsigned(&json, "before_ns", profile_length(before));
	json_unsigned(&json, "after_ns", profile_length(after));
	json_string(&json, "of", cost_name(after->cost));
	json_string_or_null(&json, "space", space_name(after->space));
	json_string(&json, "unit", after->unit_name);
	json_bool(&json, "estimated", estimated);
	json_unsigned_or_null(&json, "error",
			      estimated ? comparison_margin(comparison, &comparison->total) : 0);
	json_bool(&json, "uncertain", before->uncertain || after->uncertain);
	json_bool(&json, "complete",
		  trace_is_whole(before->playback->status) &&
			  trace_is_whole(after->playback->status));
	json_unsigned(&json, "lost", before->coverage.lost + after->coverage.lost);
	warnings_write_json(&comparison->warnings, &json);

	top = top ?: UINT64_MAX;
	if (cost_is_of_leaks(after->cost)) {
		json_begin_array(&json, "findings");
		for (size_t index = 0; index < MIN(comparison->findings.count, top); index++)
			write_finding(comparison, &comparison->findings.items[index], &json);
		json_end_array(&json);
	}
	json_begin_array(&json, "functions");
	for (size_t index = 0; index < MIN(comparison->functions.count, top); index++)
		write_function(comparison, &comparison->functions.items[index], &json);
	json_end_array(&json);
	json_begin_array(&json, "stacks");
	for (size_t index = 0; index < MIN(comparison->stacks.count, top); index++)
		write_stack(comparison, &comparison->stacks.items[index], &json);
	json_end_array(&json);
	json_end_object(&json);
}
