/* speedscope's own file format, with a profile for each cost. */
#include "analyzer/models/name_tree.h"
#include "analyzer/views/export/export.h"
#include "analyzer/views/text/profile_output.h"

struct speedscope {
	struct analysis *analysis;

	path_costs costs[COST_COUNT];
	struct name_tree tree; /* its names are the file's frames */
	struct warnings warnings;
};

static void speedscope_deinit(struct speedscope *speedscope)
{
	for (int cost = 0; cost < COST_COUNT; cost++)
		vector_deinit(&speedscope->costs[cost]);
	name_tree_deinit(&speedscope->tree);
	warnings_deinit(&speedscope->warnings);
}

static bool is_wanted(const struct export_job *job, enum cost cost)
{
	return cost == job->cost || (!job->only_that_cost && cost != COST_GROWING &&
				     cost != COST_LOST && analysis_offers(job->analysis, cost));
}

static struct error *gather(const struct export_job *job, struct speedscope *speedscope)
{
	struct analysis *analysis = speedscope->analysis;
	for (int cost = 0; cost < COST_COUNT; cost++) {
		if (is_wanted(job, cost))
			TRY(analysis_want(analysis, cost));
	}
	TRY(analysis_run(analysis));
	TRY(name_tree_init(&speedscope->tree));
	for (int cost = 0; cost < COST_COUNT; cost++) {
		if (!is_wanted(job, cost))
			continue;
		struct profile *profile;
		TRY(profile_of(analysis, cost, &profile));
		TRY(name_tree_add(&speedscope->tree, profile, &speedscope->costs[cost]));
		TRY(warnings_merge(&speedscope->warnings, "", &profile->warnings));
	}
	return NULL;
}

static struct error *write_profile(const struct name_tree *tree, const struct profile *profile,
				   const path_costs *costs, struct json *json)
{
	static const char *const units[] = {
		[UNIT_BYTES] = "bytes", [UNIT_NANOSECONDS] = "nanoseconds", [UNIT_COUNT] = "none"
	};
	struct buffer name CLEANUP(buffer_deinit) = { 0 };
	buffer_printf(&name, "%s%s: ", cost_name(profile->cost),
		      profile->uncertain ? " (uncertain)" : "");
	TRY(profile_headline(profile, &name));
	json_begin_object(json, NULL);
	json_string(json, "type", "sampled");
	json_string(json, "name", (const char *)name.bytes);
	json_string(json, "unit", units[profile->unit]);
	json_unsigned(json, "startValue", 0);
	json_unsigned(json, "endValue", profile->value);

	id_list path CLEANUP(vector_deinit) = { 0 };
	json_begin_array(json, "samples");
	for (uint32_t leaf = 0; leaf < costs->count; leaf++) {
		if (!costs->items[leaf].value)
			continue;
		TRY(name_tree_path(tree, leaf, &path));
		json_begin_array(json, NULL);
		VECTOR_FOR_EACH(node, &path)
			json_unsigned(json, NULL, name_tree_node(tree, *node)->name);
		json_end_array(json);
	}
	json_end_array(json);
	json_begin_array(json, "weights");
	VECTOR_FOR_EACH(cost, costs) {
		if (cost->value)
			json_unsigned(json, NULL, cost->value);
	}
	json_end_array(json);
	json_end_object(json);
	return NULL;
}

static struct error *write_document(const struct speedscope *speedscope, FILE *file)
{
	const struct name_tree *tree = &speedscope->tree;
	struct json json = json_begin_document(file);
	json_string(&json, "$schema", "https://www.speedscope.app/file-format-schema.json");
	json_string(&json, "exporter", "reel@" REEL_VERSION);
	json_string(&json, "name", speedscope->analysis->playback->name);
	json_begin_object(&json, "shared");
	json_begin_array(&json, "frames");
	VECTOR_FOR_EACH(name, &tree->names.strings) {
		json_begin_object(&json, NULL);
		json_string(&json, "name", *name);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
	json_begin_array(&json, "profiles");
	for (int cost = 0; cost < COST_COUNT; cost++) {
		if (speedscope->analysis->profiles[cost])
			TRY(write_profile(tree, speedscope->analysis->profiles[cost],
					  &speedscope->costs[cost], &json));
	}
	json_end_array(&json);
	json_end_object(&json);
	return NULL;
}

struct error *export_speedscope(const struct export_job *job)
{
	struct speedscope speedscope CLEANUP(speedscope_deinit) = { .analysis = job->analysis };
	TRY(gather(job, &speedscope));
	warnings_announce(&speedscope.warnings, WARNING_REMARK);

	TRY(output_open(job->output));
	TRY(write_document(&speedscope, job->output->file));
	return output_finish(job->output);
}
