/* The JSON of `reel leaks`. */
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

static void write_json_finding(const struct leak_report *report, struct json *json, size_t index)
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
		json_bool(json, "in_baseline", leak_report_is_known(report, index));
	write_ids(json, "pids", &finding->pids);
	json_begin_array(json, "hosts");
	if (profile->playback->header->host)
		json_string(json, NULL,
			    symbols_string(profile->symbols, profile->playback->header->host));
	json_end_array(json);
	json_null(json, "classes");
	json_null(json, "held_by");
	write_ids(json, "sites", &finding->sites);
	json_end_object(json);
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
	write_verdict(json, &entry->verdict);
	json_null(json, "classes");
	json_bool(json, "uncertain", entry->uncertain);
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
		const struct leaked_cache *cache = intern_table_row(&report->caches, index);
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
		json_end_object(json);
	}
	json_end_array(json);
}

void leak_report_write_json(const struct leak_report *report)
{
	const struct profile *profile = report->profile;
	struct json json = json_begin_document(report->output->file);
	json_unsigned(&json, "bytes", profile->value);
	json_unsigned(&json, "blocks", profile->count);
	json_double(&json, "growing_bytes_per_second", profile->growth);
	json_null(&json, "classes");
	profile_write_json_keys(profile, &json);
	json_begin_array(&json, "findings");
	for (size_t index = 0; index < leak_report_rows(report, profile->findings.count, SIZE_MAX);
	     index++)
		write_json_finding(report, &json, index);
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
}
