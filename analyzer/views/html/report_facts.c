/* The names and words of the page's data, as JSON. The columns refer to its lists by index. */
#include "analyzer/models/waiters.h"
#include "analyzer/playback/image_names.h"
#include "analyzer/views/html/flame_graph.h"
#include "analyzer/views/html/report.h"
#include "analyzer/views/text/finding_words.h"
#include "analyzer/views/text/holder_words.h"
#include "analyzer/views/text/profile_output.h"
#include "analyzer/views/text/scan_words.h"

/* It leaves the text empty, for the next. */
static struct error *write_text(struct json *json, const char *key, struct buffer *text)
{
	TRY(buffer_check(text));
	json_string(json, key, text->size ? (const char *)text->bytes : "");
	text->size = 0;
	return NULL;
}

static void write_option(struct json *json, const char *name, const char *value)
{
	json_begin_array(json, NULL);
	json_string(json, NULL, name);
	if (value)
		json_string(json, NULL, value);
	json_end_array(json);
}

static void write_repeated(struct json *json, const char *name, const text_list *values)
{
	VECTOR_FOR_EACH(value, values)
		write_option(json, name, *value);
}

static struct error *write_ids(struct json *json, const char *name, const id_list *ids)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	VECTOR_FOR_EACH(id, ids)
		buffer_printf(&text, "%s%u", text.size ? "," : "", *id);
	TRY(buffer_check(&text));
	if (text.size)
		write_option(json, name, (const char *)text.bytes);
	return NULL;
}

/* Those of the report's own options that another command needs for the same figures. */
static struct error *write_options(const struct analysis *analysis, enum cost cost,
				   struct json *json)
{
	const struct memory_query *query = &analysis->query;
	const struct selection *selection = &analysis->playback->selection;
	json_begin_array(json, "options");
	TRY(write_ids(json, "--pid", &selection->pids));
	if (selection->command)
		write_option(json, "--command", selection->command);
	if (!cost_rows[cost].is_memory) {
		TRY(write_ids(json, "--tid", &selection->tids));
		write_repeated(json, "--focus", &query->samples.focus);
		write_repeated(json, "--ignore", &query->samples.ignore);
	} else if (query->space != SPACE_COUNT) {
		write_option(json, "--space", spaces[query->space].name);
	}
	if (cost_is_of_leaks(cost) || cost_has_waits(cost))
		write_repeated(json, "--wrapper", &query->wrappers);
	if (cost_is_of_leaks(cost)) {
		/* A folder's name may be private. */
		VECTOR_FOR_EACH(path, &query->suppression_files)
			write_option(json, "--suppressions", basename(*path));
		if (query->shows_runtime_blocks)
			write_option(json, "--no-builtin-suppressions", NULL);
	}
	json_end_array(json);
	return NULL;
}

static struct error *write_costs(const struct report *report, struct json *json)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	json_begin_array(json, "costs");
	for (enum cost cost = 0; cost < COST_COUNT; cost++) {
		const struct profile *profile = report->profiles[cost];
		if (!report_has_cost(report, cost))
			continue;
		json_begin_object(json, NULL);
		json_string(json, "name", cost_name(cost));
		json_string(json, "title", cost_rows[cost].title);
		json_bool(json, "isMemory", cost_rows[cost].is_memory);
		json_string(json, "unit",
			    flame_unit(profile ? profile->unit : cost_rows[cost].unit));
		if (profile) {
			json_string(json, "unitName", profile->unit_name);
			json_bool(json, "uncertain", profile->uncertain);
			TRY(cost == COST_LEAKED ? findings_headline(profile, &text) : NULL);
			TRY(write_text(json, "verdict", &text));
			TRY(profile_headline(profile, &text));
			TRY(write_text(json, "headline", &text));
		}
		TRY(write_options(report->ledgers->analysis, cost, json));
		json_end_object(json);
	}
	json_end_array(json);
	return NULL;
}

static void write_place(const struct ledgers *ledgers, uint32_t call, struct json *json)
{
	const struct symbols *symbols = ledgers->own.symbols;
	const struct place *place = symbols_place(symbols, symbols_call(symbols, call)->place);
	struct frame_words words = frame_words_of(symbols, call);
	json_begin_object(json, NULL);
	json_unsigned(json, "function", place->function);
	json_string(json, "name", words.name.text);
	json_string(json, "place", words.place.text);
	json_string(json, "file", symbols_string(symbols, place->file));
	json_bool(json, "inlined", place->inlined);
	json_bool(json, "library",
		  own_frames_is_library(&ledgers->own, symbols_call(symbols, call)));
	json_end_object(json);
}

static struct error *write_frames(const struct report *report, struct json *json)
{
	const struct symbols *symbols = &report->playback->symbols;
	json_begin_array(json, "functions");
	for (uint32_t id = 0; id < symbols->functions.count; id++) {
		const struct function *function = symbols_function(symbols, id);
		enum name_kind kind = function->kernel ? NAME_KERNEL_FUNCTION : NAME_FUNCTION;
		json_begin_object(json, NULL);
		json_string(json, "name", function->distinct_name);
		json_string(json, "module", function->module_name);
		json_string(json, "path", function->module_path);
		json_string(json, "colour",
			    (char[]){ flame_name_colour(function->distinct_name, kind), 0 });
		json_end_object(json);
	}
	json_end_array(json);

	uint32_t *call_at AUTO_FREE = NULL;
	TRY_ALLOCATE(call_at, symbols->places.count + 1);
	for (uint32_t call = CALL_CUT + 1; call < symbols->calls.count; call++)
		call_at[symbols_call(symbols, call)->place] = call;
	json_begin_array(json, "places");
	for (uint32_t place = 0; place < symbols->places.count; place++) {
		if (call_at[place])
			write_place(report->ledgers, call_at[place], json);
		else
			json_null(json, NULL);
	}
	json_end_array(json);
	return NULL;
}

static void write_processes(const struct report *report, struct json *json)
{
	const struct catalog *catalog = report->playback->catalog;
	json_begin_array(json, "images");
	for (uint32_t id = 0; id < catalog_count(catalog, TABLE_IMAGES); id++) {
		bool is_selected = id && playback_selects(report->playback, id);
		json_begin_object(json, NULL);
		json_unsigned(json, "pid", is_selected ? catalog_image(catalog, id)->pid : 0);
		json_string(json, "name", is_selected ? image_short_name(catalog, id) : "");
		json_string(json, "command", is_selected ? image_full_name(catalog, id) : "");
		json_end_object(json);
	}
	json_end_array(json);
}

static struct error *write_threads(const struct report *report, struct json *json)
{
	const struct catalog *catalog = report->playback->catalog;
	const struct intern_table *rows = &report->ledgers->time.rows;
	bool *has_time AUTO_FREE = NULL;
	TRY_ALLOCATE(has_time, catalog_count(catalog, TABLE_THREADS));
	for (uint32_t id = 0; id < rows->count; id++)
		has_time[((const struct time_row *)intern_table_row(rows, id))->thread] = true;
	json_begin_array(json, "threads");
	for (uint32_t id = 0; id < catalog_count(catalog, TABLE_THREADS); id++) {
		const struct thread *thread = catalog_thread(catalog, id);
		if (!has_time[id]) {
			json_null(json, NULL);
			continue;
		}
		json_begin_object(json, NULL);
		json_unsigned(json, "image", thread->image);
		json_unsigned(json, "tid", thread->tid);
		json_string(json, "name",
			    thread->name ? catalog_string(catalog, thread->name) : "[unknown]");
		json_end_object(json);
	}
	json_end_array(json);
	return NULL;
}

/* What the blocked rows of the time ledger waited in, by their ids. */
static void write_waits(const struct ledgers *ledgers, struct json *json)
{
	const struct symbols *symbols = ledgers->own.symbols;
	json_begin_object(json, "waits");
	for (uint32_t id = 0; id < ledgers->charged_calls.count; id++) {
		const struct time_row *row = intern_table_row(&ledgers->time.rows, id);
		uint32_t charged = ledgers->charged_calls.items[id];
		if (row->activity != BLOCKED || charged <= 1)
			continue;
		char key[16];
		snprintf(key, sizeof(key), "%u", id);
		const char *name =
			name_wait(symbols, symbols_call_of(symbols, row->stack), charged - 1);
		if (name)
			json_string(json, key, ABBREVIATED(name));
	}
	json_end_object(json);
}

/* The names of the slab's caches, by their ids. */
static struct error *write_labels(const struct report *report, struct json *json)
{
	struct map written CLEANUP(map_deinit) = { 0 };
	json_begin_object(json, "labels");
	for (uint32_t id = 0; id < report->ledgers->rows.count; id++) {
		uint32_t label = ledgers_row(report->ledgers, id)->label;
		if (!label || map_find(&written, label))
			continue;
		TRY(map_set(&written, label, 0));
		char key[16];
		snprintf(key, sizeof(key), "%u", label);
		json_string(json, key, catalog_string(report->playback->catalog, label));
	}
	json_end_object(json);
	return NULL;
}

static struct error *write_finding(const struct profile *leaks, const struct finding *finding,
				   struct json *json)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	json_begin_object(json, NULL);
	json_unsigned(json, "call", finding->call);
	json_string(json, "state", finding_state(finding).text);
	json_bool(json, "alarming", finding_is_alarming(finding));
	json_bool(json, "uncertain", finding->uncertain);
	json_string(json, "reason", verdict_reason(&finding->verdict).text);
	json_unsigned(json, "freedAtShutdown", finding->verdict.freed_at_shutdown);
	finding_put_size(leaks, finding, &text);
	TRY(write_text(json, "size", &text));
	finding_put_callers(leaks, finding, &text);
	TRY(write_text(json, "callers", &text));
	finding_put_scan(leaks, finding, &text);
	TRY(write_text(json, "scan", &text));
	finding_put_parts(leaks, finding, &text);
	TRY(write_text(json, "parts", &text));
	classes_write_json(json, "classes",
			   profile_has_scan(leaks) ? finding->classes.bytes : NULL);
	json_end_object(json);
	return NULL;
}

static struct error *write_holders(const struct report *report, const struct profile *leaks,
				   struct json *json)
{
	const struct holder_tree *tree = &leaks->holders;
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	json_begin_array(json, "holders");
	for (uint32_t id = 1; id < tree->holders.count; id++) {
		json_begin_object(json, NULL);
		holder_put_path(leaks->symbols, tree, id, &text);
		TRY(write_text(json, "path", &text));
		json_string(json, "type",
			    symbols_string(leaks->symbols, holder_at(tree, id)->title.type));
		json_end_object(json);
	}
	json_end_array(json);

	json_begin_array(json, "placements");
	VECTOR_FOR_EACH(placed, &tree->placements) {
		uint32_t row;
		TRY(ledgers_row_of_placement(report->ledgers, placed, &row));
		if (!placed->holder)
			continue;
		json_begin_object(json, NULL);
		json_unsigned(json, "row", row);
		json_unsigned(json, "holder", placed->holder - 1);
		json_bool(json, "isBelow", placed->is_below);
		json_unsigned(json, "bytes", placed->sum.bytes);
		json_end_object(json);
	}
	json_end_array(json);
	return NULL;
}

static void write_scans(const struct scans *scans, struct json *json)
{
	json_begin_array(json, "scans");
	VECTOR_FOR_EACH(scan, &scans->list) {
		if (scan->is_refusal)
			continue;
		json_begin_object(json, NULL);
		json_unsigned(json, "pid",
			      catalog_image(scans->playback->catalog, scan->image)->pid);
		json_unsigned(json, "time", scan->moment);
		json_end_object(json);
	}
	json_end_array(json);
}

static struct error *write_memory(const struct report *report, const struct profile *leaks,
				  struct json *json)
{
	json_string(json, "noun", spaces[leaks->space].noun);
	json_bool(json, "isOfKernel", space_source(leaks->space) == SOURCE_KMEM);
	json_unsigned(json, "sampleInterval", report->ledgers->analysis->heap->sample_interval);
	json_unsigned(json, "blockParts", report->ledgers->heap.block_parts);
	json_bool(json, "hasScan", profile_has_scan(leaks));
	write_scans(&report->ledgers->analysis->heap->scans, json);
	json_begin_array(json, "findings");
	VECTOR_FOR_EACH(finding, &leaks->findings)
		TRY(write_finding(leaks, finding, json));
	VECTOR_FOR_EACH(call, &report->ledgers->passing) {
		json_begin_object(json, NULL);
		json_unsigned(json, "call", *call);
		json_end_object(json);
	}
	json_end_array(json);
	TRY(write_labels(report, json));
	return write_holders(report, leaks, json);
}

struct error *report_write_facts(const struct report *report, FILE *file)
{
	const struct playback *playback = report->playback;
	const struct grid *grid = &report->ledgers->grid;
	struct json json = json_begin_line(file);
	json_string(&json, "trace", report->trace);
	json_unsigned_or_null(&json, "from", playback->selection.from);
	json_unsigned_if_known(&json, "to", playback->selection.to != UINT64_MAX,
			       playback->selection.to);
	json_unsigned(&json, "start", grid->start);
	json_unsigned(&json, "end", MAX(playback_end(playback), grid->start + 1));
	json_unsigned(&json, "step", grid->step);
	json_unsigned_or_null(&json, "rows", report->rows);
	json_string(&json, "lead", cost_name(report->lead));
	TRY(write_costs(report, &json));
	TRY(write_frames(report, &json));
	write_processes(report, &json);
	TRY(write_threads(report, &json));
	write_waits(report->ledgers, &json);
	if (report->profiles[COST_LEAKED])
		TRY(write_memory(report, report->profiles[COST_LEAKED], &json));
	json_end_object(&json);
	return NULL;
}
