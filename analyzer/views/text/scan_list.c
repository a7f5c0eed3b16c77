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

void scan_list_write_text(const struct scans *scans, size_t count, FILE *file)
{
	const struct catalog *catalog = scans->playback->catalog;
	for (size_t index = 0; index < count; index++) {
		const struct scan *scan = &scans->list.items[index];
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
				       scan->totals[CLASS_LOST].blocks +
					       scan->totals[CLASS_INDIRECT].blocks);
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
