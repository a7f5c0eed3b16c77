#include <inttypes.h>

#include "analyzer/commands/command.h"
#include "analyzer/emit/text.h"
#include "analyzer/symbols/abbreviate.h"
#include "analyzer/views/text/profile_output.h"
#include "analyzer/views/text/stack_output.h"

enum { SITES_SHOWN = 10, CACHES_SHOWN = 10 };

struct cache {
	uint32_t name;
	/* Not part of the cache's identity: */
	bool uncertain;
	uint64_t bytes;
	uint64_t blocks;
	uint64_t oldest_age;
};

struct report {
	const struct options *options;
	const struct profile *profile;
	const struct catalog *catalog;
	struct intern_table *caches; /* sorted once it is filled, and then only a list */
	struct output *output;
};

static int compare_caches(const void *left_cache, const void *right_cache)
{
	const struct cache *left = left_cache;
	const struct cache *right = right_cache;
	return COMPARE(right->bytes, left->bytes) ?: COMPARE(left->name, right->name);
}

static struct error *gather_caches(struct report *report)
{
	INTERN_TABLE_INIT(report->caches, struct cache, uncertain);
	if (report->profile->space != SPACE_SLAB)
		return NULL;
	VECTOR_FOR_EACH(entry, &report->profile->entries) {
		uint32_t id;
		TRY(intern_table_add(report->caches, &(struct cache){ .name = entry->label }, &id));
		struct cache *cache = intern_table_row(report->caches, id);
		cache->bytes += entry->value;
		cache->blocks += entry->count;
		cache->oldest_age = MAX(cache->oldest_age, entry->oldest_age);
		cache->uncertain |= entry->uncertain;
	}
	if (report->caches->count)
		qsort(report->caches->rows, report->caches->count, sizeof(struct cache),
		      compare_caches);
	return NULL;
}

static const char *allocating_function(const struct profile *profile,
				       const struct profile_entry *entry)
{
	const struct call *call = symbols_call(profile->symbols, entry->call);
	return call->depth ? call_function(profile->symbols, call)->name : NULL;
}

static void write_pid(const struct report *report, struct json *json, uint32_t image)
{
	json_unsigned_if_known(json, "pid", image, catalog_image(report->catalog, image)->pid);
}

static void write_json_site(const struct report *report, struct json *json,
			    const struct profile_entry *entry)
{
	json_begin_object(json, NULL);
	write_pid(report, json, entry->image);
	json_unsigned(json, "bytes", entry->value);
	json_unsigned(json, "blocks", entry->count);
	profile_write_json_margin(report->profile, json, "error", entry->variance);
	json_unsigned(json, "oldest_age_ns", entry->oldest_age);
	json_string(json, "trend", trend_name(entry->trend));
	json_double(json, "bytes_per_second", entry->trend == TREND_GROWING ? entry->rate : NAN);
	json_bool(json, "uncertain", entry->uncertain);
	if (report->profile->space == SPACE_SLAB)
		json_string_or_null(json, "cache", catalog_string(report->catalog, entry->label));
	stack_write_json(json, report->profile->symbols, entry->call);
	json_end_object(json);
}

static void write_json_caches(const struct report *report, struct json *json)
{
	json_begin_array(json, "caches");
	for (size_t index = 0; index < MIN(report->caches->count, report->options->top); index++) {
		const struct cache *cache = intern_table_row(report->caches, index);
		json_begin_object(json, NULL);
		json_string_or_null(json, "cache", catalog_string(report->catalog, cache->name));
		json_unsigned(json, "bytes", cache->bytes);
		json_unsigned(json, "blocks", cache->blocks);
		json_unsigned(json, "oldest_age_ns", cache->oldest_age);
		json_bool(json, "uncertain", cache->uncertain);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_json_objects(const struct report *report, struct json *json)
{
	const struct profile *profile = report->profile;
	json_begin_array(json, "objects");
	for (size_t index = 0; index < MIN(profile->objects.count, report->options->top); index++) {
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

static void write_json(const struct report *report)
{
	const struct profile *profile = report->profile;
	struct json json = json_begin_document(report->output->file);
	json_unsigned(&json, "bytes", profile->value);
	json_unsigned(&json, "blocks", profile->count);
	profile_write_json_keys(profile, &json);
	if (profile->space == SPACE_SLAB)
		write_json_caches(report, &json);
	json_begin_array(&json, "sites");
	for (size_t index = 0; index < MIN(profile->entries.count, report->options->top); index++)
		write_json_site(report, &json, &profile->entries.items[index]);
	json_end_array(&json);
	if (option_given(report->options, OPTION_OBJECTS))
		write_json_objects(report, &json);
	json_end_object(&json);
}

static void write_caches(const struct report *report)
{
	FILE *file = report->output->file;
	size_t shown = options_row_limit(report->options, report->caches->count, CACHES_SHOWN);
	if (shown)
		fprintf(file, "\n%10s %10s %9s  %s\n", "size", "objects", "oldest", "cache");
	for (size_t index = 0; index < shown; index++) {
		const struct cache *cache = intern_table_row(report->caches, index);
		text_line(file, "%10s %10s %9s  %s%s", format_size(cache->bytes).text,
			  format_count(cache->blocks).text, format_duration(cache->oldest_age).text,
			  cache->name ? catalog_string(report->catalog, cache->name) : "[unknown]",
			  cache->uncertain ? " (uncertain)" : "");
	}
	if (shown < report->caches->count)
		fprintf(file, "%33s... and %s more\n", "",
			format_count(report->caches->count - shown).text);
}

static void write_site(const struct report *report, size_t index, bool names_process)
{
	const struct profile *profile = report->profile;
	const struct profile_entry *entry = &profile->entries.items[index];
	const struct output *output = report->output;
	FILE *file = output->file;
	putc('\n', file);
	int indent = fprintf(file, "%zu. ", index + 1) + 2;
	output_print(output, STYLE_BOLD, "%s", format_size(entry->value).text);
	if (entry->variance > 0)
		fprintf(file, " (+/- %s)", format_size(margin_of_error(entry->variance)).text);
	fprintf(file, " in %s", format_counted(entry->count, spaces[profile->space].noun).text);
	if (entry->label)
		text_print(file, " of %s", catalog_string(report->catalog, entry->label));
	if (entry->trend == TREND_GROWING) {
		fputs(", ", file);
		output_print(output, STYLE_RED, "growing %s/s",
			     format_size(round_unsigned(ceil(entry->rate))).text);
	} else if (entry->trend == TREND_STABLE) {
		fputs(", stable", file);
	}
	fprintf(file, ", oldest %s", format_duration(entry->oldest_age).text);
	if (names_process && entry->image)
		text_print(file, ", pid %" PRIu32 " %s",
			   catalog_image(report->catalog, entry->image)->pid,
			   image_short_name(report->catalog, entry->image));
	if (entry->uncertain) {
		fputs(", ", file);
		output_print(output, STYLE_YELLOW, "uncertain");
	}
	putc('\n', file);
	stack_write_text(output, profile->symbols, entry->call, indent);
}

static void write_sites(const struct report *report)
{
	const struct profile *profile = report->profile;
	size_t shown = options_row_limit(report->options, profile->entries.count, SITES_SHOWN);
	bool names_process = !playback_sole_image(profile->playback);
	uint64_t rest = profile->value;
	for (size_t index = 0; index < shown; index++) {
		write_site(report, index, names_process);
		rest -= profile->entries.items[index].value;
	}
	size_t hidden = profile->entries.count - shown;
	if (hidden)
		fprintf(report->output->file, "\n... and %s at %s: see them with --top %zu\n",
			format_size(rest).text, format_counted(hidden, "more site").text,
			profile->entries.count);
}

static void write_objects(const struct report *report)
{
	const struct profile *profile = report->profile;
	FILE *file = report->output->file;
	size_t shown = MIN(profile->objects.count, report->options->top);
	if (shown)
		fprintf(file, "\n%-18s %9s %12s %7s  %s\n", "address", "age", "bytes", "site",
			"allocated by");
	for (size_t index = 0; index < shown; index++) {
		const struct profile_object *object = &profile->objects.items[index];
		const struct profile_entry *entry = &profile->entries.items[object->entry];
		text_line(file, "0x%-16" PRIx64 " %9s %12" PRIu64 " %7" PRIu32 "  %s",
			  object->address, format_duration(object->age).text, object->size,
			  object->entry + 1,
			  ABBREVIATED(allocating_function(profile, entry) ?: EMPTY_STACK_NAME));
	}
	if (shown < profile->objects.count)
		fprintf(file, "... and %s more\n",
			format_count(profile->objects.count - shown).text);
}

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

static struct error *run(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	struct analysis *analysis = invocation->analysis;
	struct profile *profile;
	TRY(profile_read(analysis, COST_LEAKED, &profile));
	TRY(warn_of_unused(&analysis->suppressions, profile));

	struct intern_table caches CLEANUP(intern_table_deinit) = { 0 };
	struct report report = { options, profile, analysis->playback->catalog, &caches,
				 &invocation->output };
	TRY(gather_caches(&report));

	TRY(output_open(report.output));
	if (option_given(options, OPTION_JSON)) {
		write_json(&report);
	} else {
		TRY(profile_write_heading(profile, report.output));
		write_caches(&report);
		write_sites(&report);
		write_objects(&report);
	}
	TRY(output_finish(report.output));

	if (option_given(options, OPTION_FAIL_OVER) && profile->value > options->fail_over) {
		text_line(stderr, "reel: %s bytes leaked, and --fail-over allows %s",
			  format_count(profile->value).text, format_count(options->fail_over).text);
		invocation->status = STATUS_OVER_LIMIT;
	}
	return NULL;
}

const struct command leaks_command = {
	.name = "leaks",
	.summary = "what was never freed, by stack, with its age and trend",
	.examples = "  reel leaks trace.reel\n"
		    "  reel leaks trace.reel --from 10s --to 1min\n"
		    "  reel leaks trace.reel --space slab --older-than 30s --objects\n"
		    "  reel leaks trace.reel --suppressions lsan.supp --fail-over 0\n",
	.options = TAKES_PROFILE | TAKES(TOP) | TAKES(JSON) | TAKES(OLDER_THAN) | TAKES(OBJECTS) |
		   TAKES(FAIL_OVER),
	.run = run,
};
