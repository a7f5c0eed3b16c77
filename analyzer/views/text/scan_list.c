#include "analyzer/views/text/scan_list.h"

#include <inttypes.h>

#include "analyzer/emit/text.h"
#include "common/units.h"

static const struct flag_row {
	enum scan_flag flag;
	const char *name;
} flag_rows[] = {
	{ SCAN_WALKED, "walked" },
	{ SCAN_PARTIAL, "partial" },
	{ SCAN_INHERITED, "inherited" },
	{ SCAN_AFTER_LOSS, "after_loss" },
	{ SCAN_UNREADABLE, "unreadable" },
	{ SCAN_DISTURBED, "disturbed" },
	{ SCAN_HIDDEN_POINTERS, "hidden_pointers" },
};

static void write_figures(const struct scan *scan, FILE *file)
{
	struct block_sum all = sum_of_all(scan->totals);
	fprintf(file, "%s in %s, paused for %s", format_size(all.bytes).text,
		format_counted(all.blocks, "block").text, format_duration(scan->pause).text);
	int flags = 0;
	for (size_t index = 0; index < ARRAY_LENGTH(flag_rows); index++) {
		if (scan->flags & flag_rows[index].flag)
			fprintf(file, "%s%s", flags++ ? ", " : " (", flag_rows[index].name);
	}
	fputs(flags ? ")\n" : "\n", file);
}

struct error *scan_lines_init(struct scan_lines *lines, const struct scans *scans)
{
	refusal_groups_init(&lines->refusals);
	VECTOR_FOR_EACH(scan, &scans->list) {
		if (scan->is_refusal)
			TRY(refusal_groups_add(&lines->refusals, scans, scan));
	}
	struct map summed CLEANUP(map_deinit) = { 0 };
	for (uint32_t id = 0; id < lines->refusals.count; id++) {
		const struct refusal_group *group = intern_table_row(&lines->refusals, id);
		if (group->count == 1)
			continue;
		TRY(map_set(&summed, group->reason, 0));
		TRY(VECTOR_PUSH(&lines->list, (struct scan_line){ group->first, group }));
	}
	VECTOR_FOR_EACH(scan, &scans->list) {
		if (!scan->is_refusal || !map_find(&summed, scan->label))
			TRY(VECTOR_PUSH(&lines->list, (struct scan_line){ .scan = scan }));
	}
	return NULL;
}

void scan_lines_deinit(struct scan_lines *lines)
{
	intern_table_deinit(&lines->refusals);
	vector_deinit(&lines->list);
}

void scan_lines_write(const struct scan_lines *lines, const struct catalog *catalog, size_t count,
		      FILE *file)
{
	for (size_t index = 0; index < count; index++) {
		const struct scan *scan = lines->list.items[index].scan;
		const struct refusal_group *sum = lines->list.items[index].sum;
		if (sum) {
			text_line(file, "  %s scans were refused from %s to %s: %s",
				  format_count(sum->count).text, format_duration(scan->moment).text,
				  format_duration(sum->latest_moment).text,
				  catalog_string(catalog, scan->label));
			continue;
		}
		fprintf(file, "  %-8" PRIu32 " at %s%s: ", catalog_image(catalog, scan->image)->pid,
			format_duration(scan->moment).text, scan->is_at_exit ? ", its exit" : "");
		if (scan->is_refusal)
			text_line(file, "refused: %s", catalog_string(catalog, scan->label));
		else
			write_figures(scan, file);
	}
}

void scan_list_write_json(const struct scans *scans, size_t count, struct json *json)
{
	const struct catalog *catalog = scans->playback->catalog;
	json_begin_array(json, "scans");
	for (size_t index = 0; index < count; index++) {
		const struct scan *scan = &scans->list.items[index];
		struct block_sum all = sum_of_all(scan->totals);
		json_begin_object(json, NULL);
		json_unsigned(json, "pid", catalog_image(catalog, scan->image)->pid);
		json_unsigned(json, "time_ns", scan->moment);
		json_bool(json, "at_exit", scan->is_at_exit);
		json_unsigned_if_known(json, "pause_ns", !scan->is_refusal, scan->pause);
		json_unsigned_if_known(json, "bytes", !scan->is_refusal, all.bytes);
		json_unsigned_if_known(json, "blocks", !scan->is_refusal, all.blocks);
		json_unsigned_if_known(json, "lost_blocks", !scan->is_refusal,
				       sum_of_lost(scan->totals).blocks);
		json_begin_array(json, "flags");
		for (size_t row = 0; row < ARRAY_LENGTH(flag_rows); row++) {
			if (scan->flags & flag_rows[row].flag)
				json_string(json, NULL, flag_rows[row].name);
		}
		json_end_array(json);
		if (scan->is_refusal)
			json_string(json, "refusal", catalog_string(catalog, scan->label));
		else
			json_null(json, "refusal");
		json_end_object(json);
	}
	json_end_array(json);
}
