/* The JSON of `reel holders`. */
#include "analyzer/views/text/caveats.h"
#include "analyzer/views/text/holder_report.h"
#include "analyzer/views/text/holder_words.h"

static void write_sum(struct json *json, struct block_sum sum)
{
	json_unsigned(json, "bytes", sum.bytes);
	json_unsigned(json, "blocks", sum.blocks);
}

static void write_change(const struct holders *holders, struct json *json, uint32_t id)
{
	/* The tree of a partial scan has only what is lost, so its sum is not that of the heap. */
	int64_t change = id || !(holders->scans.flags & SCAN_PARTIAL) ? holders_change(holders, id)
								      : CHANGE_UNKNOWN;
	json_signed_if_known(json, "change", change != CHANGE_UNKNOWN, change);
}

static struct error *write_sharers(const struct holder_report *report, struct json *json,
				   const struct holder *holder)
{
	const struct holder_tree *tree = &report->holders->tree;
	json_begin_array(json, "also_held_from");
	for (uint32_t index = holder->first_sharer; index < holder->end_sharer; index++) {
		const struct sharer *sharer = &tree->sharers.items[index];
		json_begin_object(json, NULL);
		TRY(holder_write_json_path(json, "path", report->symbols, tree, sharer->holder));
		json_unsigned(json, "pointers", sharer->pointers);
		json_end_object(json);
	}
	json_end_array(json);
	return NULL;
}

static struct error *write_children(const struct holder_report *report, struct json *json,
				    const char *key, uint32_t parent)
{
	const struct symbols *symbols = report->symbols;
	const struct holder_tree *tree = &report->holders->tree;
	json_begin_array(json, key);
	HOLDER_FOR_EACH_CHILD(id, tree, parent) {
		const struct holder *holder = holder_at(tree, id);
		if (!report->is_shown.items[id])
			continue;
		json_begin_object(json, NULL);
		TRY(holder_write_json_name(json, "name", symbols, holder));
		write_sum(json, holder->total);
		write_change(report->holders, json, id);
		if (parent) {
			json_string_or_null(json, "type",
					    symbols_string(symbols, holder->title.type));
			json_string_or_null(json, "function",
					    symbols_string(symbols, holder->title.function));
			json_unsigned(json, "own_bytes", holder->own.bytes);
			json_unsigned(json, "own_blocks", holder->own.blocks);
			json_unsigned(json, "unrecorded_blocks", holder->unrecorded.blocks);
			TRY(write_sharers(report, json, holder));
		} else {
			json_bool(json, "is_lost", holder->is_lost);
			json_string_or_null(json, "executable",
					    symbols_string(symbols, holder->title.program));
		}
		TRY(write_children(report, json, "children", id));
		json_end_object(json);
	}
	json_end_array(json);
	return NULL;
}

static struct error *write_grown(const struct holder_report *report, struct json *json)
{
	const struct holders *holders = report->holders;
	if (!holders->changes.count ||
	    (!holders->grown.count && holders->scans.flags & SCAN_PARTIAL)) {
		json_null(json, "grew");
		return NULL;
	}
	json_begin_array(json, "grew");
	for (size_t index = 0; index < MIN(holders->grown.count, report->top ?: SIZE_MAX);
	     index++) {
		uint32_t id = holders->grown.items[index];
		json_begin_object(json, NULL);
		TRY(holder_write_json_path(json, "path", report->symbols, &holders->tree, id));
		write_change(holders, json, holder_at(&holders->tree, id)->root);
		json_end_object(json);
	}
	json_end_array(json);
	return NULL;
}

static void write_breakdown(const struct holder_report *report, struct json *json, bool of_types)
{
	const breakdown_rows *rows = of_types ? &report->holders->types : &report->holders->sizes;
	size_t count = MIN(rows->count, report->top ?: SIZE_MAX);
	json_begin_array(json, of_types ? "types" : "sizes");
	for (size_t index = 0; index < count; index++) {
		const struct breakdown_row *row = &rows->items[index];
		json_begin_object(json, NULL);
		if (of_types)
			json_string(json, "name", symbols_string(report->symbols, row->key));
		else
			json_unsigned(json, "up_to", row->key);
		write_sum(json, sum_of_all(row->by_class));
		class_sums_write_json(json, "classes", row->by_class);
		json_end_object(json);
	}
	json_end_array(json);
}

struct error *holder_report_write_json(struct holder_report *report)
{
	const struct holders *holders = report->holders;
	TRY(holder_report_prune(report, report->top ?: SIZE_MAX, false));
	struct json json = json_begin_document(report->output->file);
	write_sum(&json, sum_of_all(holders->scans.totals));
	write_change(holders, &json, 0);
	class_sums_write_json(&json, "classes", holders->scans.totals);
	json_unsigned(&json, "exited_bytes", holders->scans.departed_bytes);
	json_unsigned(&json, "processes", holders->scans.scans.count);
	json_unsigned(&json, "scanned_ns", holders->latest_moment);
	json_unsigned_if_known(&json, "change_from_ns", holders->changes.count,
			       holders->first_moment);
	json_bool(&json, "uncertain",
		  holders->coverage.uncertain || scan_coverage_is_uncertain(&holders->scans));
	coverage_write_json(&holders->coverage, &json);
	warnings_write_json(&holders->warnings, &json);
	TRY(write_grown(report, &json));
	TRY(write_children(report, &json, "roots", 0));
	write_breakdown(report, &json, true);
	write_breakdown(report, &json, false);
	json_end_object(&json);
	return NULL;
}
