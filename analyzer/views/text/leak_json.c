/* The JSON of `reel leaks`. */
#include "analyzer/views/text/fleet_words.h"
#include "analyzer/views/text/holder_words.h"
#include "analyzer/views/text/leak_report.h"
#include "analyzer/views/text/profile_output.h"
#include "analyzer/views/text/stack_output.h"

static void write_pid(const struct leak_report *report, struct json *json, uint32_t image)
{
	json_unsigned_if_known(json, "pid", image,
			       catalog_image(report->profile->playback->catalog, image)->pid);
}

static void write_verdict(struct json *json, const struct verdict *verdict)
{
	enum trend trend = verdict_trend(verdict);
	json_string(json, "trend", trend_name(trend));
	json_string(json, "reason", verdict_reason(verdict).text);
	json_double(json, "bytes_per_second", trend == TREND_GROWING ? verdict->rate : NAN);
}

static void write_ids(struct json *json, const char *key, const id_list *ids)
{
	json_begin_array(json, key);
	VECTOR_FOR_EACH(id, ids)
		json_unsigned(json, NULL, *id);
	json_end_array(json);
}

static void write_own_frame(struct json *json, const struct symbols *symbols, uint32_t call)
{
	static const struct place nowhere;

	const struct call *node = symbols_call(symbols, call);
	const struct place *place = node->depth ? symbols_place(symbols, node->place) : &nowhere;
	const struct function *function = node->depth ? call_function(symbols, node) : NULL;
	json_string_or_null(json, "function", function ? function->name : NULL);
	json_string_or_null(json, "module", function ? function->module_path : NULL);
	json_string_or_null(json, "file", symbols_string(symbols, place->file));
	json_unsigned_or_null(json, "line", place->line);
}

static void write_classes(const struct profile *profile, struct json *json,
			  const struct classes *classes)
{
	bool has_scan = profile_has_scan(profile);
	classes_write_json(json, "classes", has_scan ? classes->bytes : NULL);
	json_unsigned_if_known(json, "lost_blocks", has_scan, round_unsigned(classes->lost_blocks));
}

/* The list is empty if nothing holds the blocks, and null if that is unknown. */
static struct error *write_held_by(const struct profile *profile, struct json *json,
				   const struct finding *finding)
{
	if (finding->holder || finding_is_lost(finding))
		return holder_write_json_path(json, "held_by", profile->symbols, &profile->holders,
					      finding_is_lost(finding) ? 0 : finding->holder);
	json_null(json, "held_by");
	return NULL;
}

static void write_joined(const struct profile *profile, struct json *json,
			 const struct finding *finding)
{
	json_begin_array(json, "joined");
	for (size_t index = 1; index < finding->parts.count; index++) {
		const struct finding *part =
			&profile->separate_findings.items[finding->parts.items[index]];
		json_begin_object(json, NULL);
		write_own_frame(json, profile->symbols, part->call);
		json_unsigned(json, "bytes", part->bytes);
		json_unsigned(json, "blocks", part->blocks);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_host(const struct profile *profile, struct json *json)
{
	json_begin_array(json, "hosts");
	if (profile->playback->header->host)
		json_string(json, NULL,
			    symbols_string(profile->symbols, profile->playback->header->host));
	json_end_array(json);
}

static struct error *write_json_finding(const struct leak_report *report, struct json *json,
					size_t index)
{
	const struct profile *profile = report->profile;
	const struct finding *finding = &profile->findings.items[index];
	json_begin_object(json, NULL);
	write_own_frame(json, profile->symbols, finding->call);
	json_unsigned(json, "bytes", finding->bytes);
	json_unsigned(json, "blocks", finding->blocks);
	profile_write_json_margin(profile, json, "error", finding->variance, finding->blocks);
	write_verdict(json, &finding->verdict);
	json_unsigned(json, "freed_at_shutdown_bytes", finding->verdict.freed_at_shutdown);
	json_unsigned(json, "oldest_age_ns", finding->oldest_age);
	json_bool(json, "uncertain", finding->uncertain);
	if (report->baseline)
		json_bool(json, "in_baseline",
			  finding_is_in_baseline(report->baseline, profile, finding));
	write_ids(json, "pids", &finding->pids);
	if (profile_is_merged(profile))
		spread_write_json(profile, finding, json);
	else
		write_host(profile, json);
	write_classes(profile, json, &finding->classes);
	TRY(write_held_by(profile, json, finding));
	write_joined(profile, json, finding);
	write_ids(json, "sites", &finding->sites);
	json_end_object(json);
	return NULL;
}

static void write_json_site(const struct leak_report *report, struct json *json,
			    const struct profile_entry *entry)
{
	json_begin_object(json, NULL);
	write_pid(report, json, entry->image);
	json_unsigned(json, "bytes", entry->value);
	json_unsigned(json, "blocks", entry->count);
	profile_write_json_margin(report->profile, json, "error", entry->variance, entry->count);
	json_unsigned(json, "oldest_age_ns", entry->oldest_age);
	write_verdict(json, entry_verdict(report->profile, entry));
	struct classes classes = entry_classes(report->profile, entry);
	write_classes(report->profile, json, &classes);
	json_bool(json, "uncertain", entry_is_uncertain(entry));
	if (report->profile->space == SPACE_SLAB)
		json_string_or_null(
			json, "cache",
			catalog_string(report->profile->playback->catalog, entry->label));
	stack_write_json(json, report->profile->symbols, entry->call);
	json_end_object(json);
}

static void write_json_caches(const struct leak_report *report, struct json *json)
{
	json_begin_array(json, "caches");
	for (size_t index = 0; index < leak_report_rows(report, report->caches.count, SIZE_MAX);
	     index++) {
		const struct leaked_cache *cache = &report->caches.items[index];
		json_begin_object(json, NULL);
		json_string_or_null(
			json, "cache",
			catalog_string(report->profile->playback->catalog, cache->name));
		json_unsigned(json, "bytes", cache->bytes);
		json_unsigned(json, "blocks", cache->blocks);
		json_unsigned(json, "oldest_age_ns", cache->oldest_age);
		json_bool(json, "uncertain", cache->uncertain);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_json_objects(const struct leak_report *report, struct json *json)
{
	const struct profile *profile = report->profile;
	json_begin_array(json, "objects");
	for (size_t index = 0; index < leak_report_rows(report, profile->objects.count, SIZE_MAX);
	     index++) {
		const struct profile_object *object = &profile->objects.items[index];
		const struct profile_entry *entry = &profile->entries.items[object->entry];
		json_begin_object(json, NULL);
		json_address(json, "address", object->address);
		json_unsigned(json, "age_ns", object->age);
		json_unsigned(json, "size", object->size);
		json_string_or_null(json, "function", allocating_function(profile, entry));
		write_pid(report, json, entry->image);
		json_unsigned(json, "site", object->entry);
		json_string_or_null(
			json, "class",
			profile_has_scan(profile) ? block_class_name(object->block_class) : NULL);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_json_unrecorded(const struct leak_report *report, struct json *json)
{
	const struct profile *profile = report->profile;
	if (!profile_has_scan(profile)) {
		json_null(json, "unrecorded");
		return;
	}
	json_begin_object(json, "unrecorded");
	class_sums_write_json(json, "classes", profile->scans.unrecorded);
	json_unsigned(json, "lost_blocks", sum_of_lost(profile->scans.unrecorded).blocks);
	json_begin_array(json, "lost");
	for (size_t index = 0;
	     index < leak_report_rows(report, profile->unrecorded_losses.count, SIZE_MAX);
	     index++) {
		const struct holder *loss = &profile->unrecorded_losses.items[index];
		json_begin_object(json, NULL);
		json_unsigned(json, "bytes", loss->unrecorded.bytes);
		json_unsigned(json, "blocks", loss->unrecorded.blocks);
		json_string_or_null(json, "type",
				    symbols_string(profile->symbols, loss->title.type));
		json_unsigned_if_known(
			json, "size", !loss->has_mixed_sizes && loss->least_size == loss->most_size,
			loss->least_size);
		json_string_or_null(json, "likely_origin",
				    symbols_string(profile->symbols, loss->title.function));
		json_end_object(json);
	}
	json_end_array(json);
	json_end_object(json);
}

struct error *leak_report_write_json(const struct leak_report *report)
{
	const struct profile *profile = report->profile;
	struct json json = (report->has_json_line ? json_begin_line
						  : json_begin_document)(report->output->file);
	json_unsigned(&json, "bytes", profile_leaked(profile).bytes);
	json_unsigned(&json, "blocks", profile_leaked(profile).blocks);
	json_double(&json, "growing_bytes_per_second", profile->growth);
	bool has_scan = profile_has_scan(profile);
	if (has_scan && playback_is_census(profile->playback))
		class_sums_write_json(&json, "classes", profile->scans.totals);
	else
		classes_write_json(&json, "classes", has_scan ? profile->classes.bytes : NULL);
	json_unsigned_if_known(&json, "lost_bytes", has_scan, profile->lost.bytes);
	json_unsigned_if_known(&json, "lost_blocks", has_scan, profile->lost.blocks);
	json_unsigned_if_known(&json, "exited_bytes", has_scan, profile_departed(profile));
	write_json_unrecorded(report, &json);
	profile_write_json_keys(profile, &json);
	json_begin_array(&json, "findings");
	for (size_t index = 0; index < leak_report_rows(report, profile->findings.count, SIZE_MAX);
	     index++)
		TRY(write_json_finding(report, &json, index));
	json_end_array(&json);
	if (profile->space == SPACE_SLAB)
		write_json_caches(report, &json);
	json_begin_array(&json, "sites");
	for (size_t index = 0; index < leak_report_rows(report, profile->entries.count, SIZE_MAX);
	     index++)
		write_json_site(report, &json, &profile->entries.items[index]);
	json_end_array(&json);
	if (report->lists_objects)
		write_json_objects(report, &json);
	json_end_object(&json);
	return NULL;
}
