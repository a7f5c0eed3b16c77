/* The text of `reel leaks`, but for its findings. */
#include <inttypes.h>

#include "analyzer/emit/text.h"
#include "analyzer/playback/image_names.h"
#include "analyzer/views/text/figures.h"
#include "analyzer/views/text/finding_words.h"
#include "analyzer/views/text/leak_report.h"
#include "analyzer/views/text/profile_output.h"
#include "analyzer/views/text/scan_words.h"
#include "analyzer/views/text/stack_output.h"

enum { SITES_SHOWN = 10, CACHES_SHOWN = 10, UNRECORDED_SHOWN = 5 };

const char *allocating_function(const struct profile *profile, const struct profile_entry *entry)
{
	const struct call *call = symbols_call(profile->symbols, entry->call);
	return call->depth ? call_function(profile->symbols, call)->name : NULL;
}

static void write_caches(const struct leak_report *report)
{
	FILE *file = report->output->file;
	size_t shown = leak_report_rows(report, report->caches.count, CACHES_SHOWN);
	if (shown)
		fprintf(file, "\n%10s %10s %9s  %s\n", "size", "objects", "oldest", "cache");
	for (size_t index = 0; index < shown; index++) {
		const struct leaked_cache *cache = &report->caches.items[index];
		text_line(file, "%10s %10s %9s  %s%s", format_size(cache->bytes).text,
			  format_count(cache->blocks).text, format_duration(cache->oldest_age).text,
			  cache->name
				  ? catalog_string(report->profile->playback->catalog, cache->name)
				  : "[unknown]",
			  cache->uncertain ? " (uncertain)" : "");
	}
	if (shown < report->caches.count)
		fprintf(file, "%33s... and %s more\n", "",
			format_count(report->caches.count - shown).text);
}

static void write_classes(const struct output *output, const struct profile *profile,
			  const struct profile_entry *entry)
{
	struct classes classes = entry_classes(profile, entry);
	uint64_t lost = classes_lost(&classes);
	if (classes_have_loss(&classes)) {
		fputs(", ", output->file);
		output_print(output, STYLE_RED, "%s lost",
			     lost < entry->value ? format_size(lost).text : "all");
	} else if (classes_held(&classes) > entry->value / 2) {
		fputs(", held", output->file);
	}
}

static void write_site(const struct leak_report *report, size_t index, bool names_process)
{
	const struct profile *profile = report->profile;
	const struct profile_entry *entry = &profile->entries.items[index];
	const struct output *output = report->output;
	FILE *file = output->file;
	putc('\n', file);
	int indent = fprintf(file, "%zu. ", index + 1) + 2;
	output_print(output, STYLE_BOLD, "%s", format_size(entry->value).text);
	if (entry->variance > 0)
		fprintf(file, " (+/- %s)",
			format_size(profile_margin(profile, entry->variance, entry->count)).text);
	fprintf(file, " in %s", format_counted(entry->count, spaces[profile->space].noun).text);
	if (entry->label)
		text_print(file, " of %s",
			   catalog_string(report->profile->playback->catalog, entry->label));
	const struct verdict *verdict = entry_verdict(profile, entry);
	if (verdict_is_growing(verdict)) {
		fputs(", ", file);
		output_print(output, STYLE_RED, "growing %s", format_rate(verdict->rate).text);
	} else if (verdict_trend(verdict) == TREND_STABLE) {
		fputs(", stable", file);
	}
	write_classes(output, profile, entry);
	fprintf(file, ", oldest %s", format_duration(entry->oldest_age).text);
	if (names_process && entry->image)
		text_print(file, ", pid %" PRIu32 " %s",
			   catalog_image(report->profile->playback->catalog, entry->image)->pid,
			   image_short_name(report->profile->playback->catalog, entry->image));
	if (entry_is_uncertain(entry)) {
		fputs(", ", file);
		output_print(output, STYLE_YELLOW, "uncertain");
	}
	putc('\n', file);
	stack_write_text(output, profile->symbols, entry->call, indent);
}

static void write_sites(const struct leak_report *report)
{
	const struct profile *profile = report->profile;
	size_t shown = leak_report_rows(report, profile->entries.count, SITES_SHOWN);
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

static void write_objects(const struct leak_report *report)
{
	const struct profile *profile = report->profile;
	FILE *file = report->output->file;
	size_t shown = leak_report_rows(report, profile->objects.count, SIZE_MAX);
	bool has_scan = profile_has_scan(profile);
	int class_width = has_scan ? (int)sizeof("reachable ") : 0;
	if (shown)
		fprintf(file, "\n%-18s %9s %12s %7s  %-*s%s\n", "address", "age", "bytes", "site",
			class_width, has_scan ? "class" : "", "allocated by");
	for (size_t index = 0; index < shown; index++) {
		const struct profile_object *object = &profile->objects.items[index];
		const struct profile_entry *entry = &profile->entries.items[object->entry];
		text_line(file, "0x%-16" PRIx64 " %9s %12" PRIu64 " %7" PRIu32 "  %-*s%s",
			  object->address, format_duration(object->age).text, object->size,
			  object->entry + 1, class_width,
			  has_scan ? block_class_name(object->block_class) : "",
			  ABBREVIATED(allocating_function(profile, entry) ?: EMPTY_STACK_NAME));
	}
	if (shown < profile->objects.count)
		fprintf(file, "... and %s more\n",
			format_count(profile->objects.count - shown).text);
}

struct error *leak_report_write_unrecorded(const struct leak_report *report)
{
	const struct profile *profile = report->profile;
	FILE *file = report->output->file;
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	profile_put_unrecorded(profile, &text);
	TRY(buffer_check(&text));
	size_t count = profile->unrecorded_losses.count;
	if (!text.size)
		return NULL;
	fprintf(file, "\n%s%c\n", (const char *)text.bytes, count ? ':' : '.');
	size_t shown = leak_report_rows(report, count, UNRECORDED_SHOWN);
	for (size_t index = 0; index < shown; index++) {
		const struct holder *loss = &profile->unrecorded_losses.items[index];
		text.size = 0;
		unrecorded_loss_put(profile->symbols, loss, &text);
		TRY(buffer_check(&text));
		text_line(file, "%10s in %s", format_size(loss->unrecorded.bytes).text,
			  (const char *)text.bytes);
	}
	if (shown < count)
		fprintf(file, "%11s... and %s: see them with --top %zu\n", "",
			format_counted(count - shown, "more kind").text, count);
	return NULL;
}

const char *leak_report_advice(const struct leak_report *report)
{
	const struct profile *profile = report->profile;
	const struct scan_coverage *scans = &profile->scans;
	if (sum_of_held(scans->unrecorded).bytes > sum_of_all(scans->totals).bytes / 2)
		return "'reel holders' shows who keeps the live memory, also what was not "
		       "recorded.";
	bool was_tried = profile_has_scan(profile) || scans->refused ||
			 (scans->unscanned && !profile_is_merged(profile));
	return profile->space == SPACE_HEAP && profile->count && !was_tried
		       ? "To tell what is lost from what is held, and by whom, record with --scan."
		       : NULL;
}

struct error *leak_report_write_text(const struct leak_report *report)
{
	const struct profile *profile = report->profile;
	struct buffer headline CLEANUP(buffer_deinit) = { 0 };
	TRY(report->lists_sites && !profile_has_scan(profile)
		    ? profile_headline(profile, &headline)
		    : findings_headline(profile, &headline));
	profile_write_heading_with(profile, (const char *)headline.bytes, report->output);
	write_caches(report);
	if (report->lists_sites) {
		write_sites(report);
		TRY(leak_report_write_unrecorded(report));
	} else {
		TRY(leak_report_write_findings(report));
		const char *advice = leak_report_advice(report);
		if (advice)
			fprintf(report->output->file, "%s\n", advice);
	}
	if (report->memory_sentence) {
		fputs(report->lists_sites ? "\n" : "", report->output->file);
		text_line(report->output->file, "%s", report->memory_sentence);
	}
	write_objects(report);
	return NULL;
}
