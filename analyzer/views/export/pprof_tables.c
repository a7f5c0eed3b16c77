#include "analyzer/views/export/pprof_tables.h"

#include <string.h>

#include "analyzer/emit/capture.h"
#include "analyzer/emit/protobuf.h"
#include "analyzer/emit/text.h"

/* The fields of pprof's profile.proto. A table's ids are its indexes plus one. */
enum { PROFILE_MAPPING = 3, PROFILE_LOCATION, PROFILE_FUNCTION, PROFILE_STRING };
enum {
	MAPPING_ID = 1,
	MAPPING_START,
	MAPPING_LIMIT,
	MAPPING_OFFSET,
	MAPPING_FILE,
	MAPPING_BUILD_ID,
	MAPPING_HAS_FUNCTIONS,
	MAPPING_HAS_FILES,
	MAPPING_HAS_LINES,
	MAPPING_HAS_INLINED,
};
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYMBOL, FUNCTION_FILE };

struct pprof_mapping {
	uint32_t module;
	uint32_t mapping; /* of the catalog; 0 if it has none, as for the kernel */
	/* Not part of the mapping's identity: */
	uint64_t highest_address;
	bool has_lines;
};

struct pprof_function {
	uint32_t function;
	uint32_t file;
};

/* A place, and the location that it was inlined into. The first two are the marks' own. */
struct pprof_location {
	uint32_t place;
	uint32_t outer; /* plus one */
	/* Not part of the location's identity: */
	bool used;
};

static const char *const mark_names[] = {
	[CALL_EMPTY] = EMPTY_STACK_NAME, [CALL_CUT] = CUT_STACK_NAME
};

struct error *pprof_tables_init(struct pprof_tables *tables, const struct playback *playback)
{
	*tables = (struct pprof_tables){ .playback = playback };
	INTERN_TABLE_INIT(&tables->mappings, struct pprof_mapping, highest_address);
	intern_table_init(&tables->functions, sizeof(struct pprof_function),
			  sizeof(struct pprof_function));
	INTERN_TABLE_INIT(&tables->locations, struct pprof_location, used);
	uint32_t id;
	TRY(string_table_add(&tables->strings, "", 0, &id));
	TRY(VECTOR_EXTEND(&tables->location_of_call, ARRAY_LENGTH(mark_names)));
	for (uint32_t mark = 0; mark < ARRAY_LENGTH(mark_names); mark++) {
		TRY(intern_table_add(&tables->functions,
				     &(struct pprof_function){ UINT32_MAX, mark }, &id));
		TRY(intern_table_add(&tables->locations,
				     &(struct pprof_location){ .place = UINT32_MAX, .outer = mark },
				     &id));
		tables->location_of_call.items[mark] = id + 1;
	}

	TRY(VECTOR_EXTEND(&tables->earlier_mapping,
			  catalog_count(playback->catalog, TABLE_MAPPINGS)));
	for (id = 1; id < tables->earlier_mapping.count; id++) {
		const struct mapping *mapping = catalog_mapping(playback->catalog, id);
		if (!playback_selects(playback, mapping->image))
			continue;
		struct map_entry *latest;
		TRY(map_insert(&tables->latest_mapping, mapping->module, &latest));
		tables->earlier_mapping.items[id] = latest->value;
		latest->value = id;
	}
	return NULL;
}

void pprof_tables_deinit(struct pprof_tables *tables)
{
	string_table_deinit(&tables->strings);
	intern_table_deinit(&tables->mappings);
	intern_table_deinit(&tables->functions);
	intern_table_deinit(&tables->locations);
	map_deinit(&tables->latest_mapping);
	vector_deinit(&tables->earlier_mapping);
	vector_deinit(&tables->location_of_call);
	vector_deinit(&tables->pending_calls);
}

struct error *pprof_put_string(struct pprof_tables *tables, struct buffer *message, unsigned field,
			       const char *text)
{
	uint32_t id;
	TRY(string_table_add(&tables->strings, text, strlen(text), &id));
	protobuf_number(message, field, id);
	return NULL;
}

static bool is_inlined(const struct symbols *symbols, uint32_t call)
{
	return call > CALL_CUT && symbols_call(symbols, call)->parent > CALL_CUT &&
	       symbols_place(symbols, symbols_call(symbols, call)->place)->inlined;
}

/* Gives a location to the call, and to those that it was inlined into. */
static struct error *locate(struct pprof_tables *tables, uint32_t call)
{
	const struct symbols *symbols = &tables->playback->symbols;
	uint32_t *located = tables->location_of_call.items;
	for (; !located[call]; call = symbols_call(symbols, call)->parent) {
		TRY(VECTOR_PUSH(&tables->pending_calls, call));
		if (!is_inlined(symbols, call))
			break;
	}
	while (tables->pending_calls.count) {
		call = tables->pending_calls.items[--tables->pending_calls.count];
		const struct call *node = symbols_call(symbols, call);
		struct pprof_location location = {
			.place = node->place,
			.outer = is_inlined(symbols, call) ? located[node->parent] : 0,
		};
		TRY(intern_table_add(&tables->locations, &location, &located[call]));
		located[call]++;
	}
	return NULL;
}

static struct pprof_location *location_at(const struct pprof_tables *tables, uint32_t id)
{
	return intern_table_row(&tables->locations, id - 1);
}

struct error *pprof_put_stack(struct pprof_tables *tables, struct buffer *ids, uint32_t call)
{
	const struct symbols *symbols = &tables->playback->symbols;
	TRY(VECTOR_EXTEND(&tables->location_of_call, symbols->calls.count));
	for (;;) {
		TRY(locate(tables, call));
		location_at(tables, tables->location_of_call.items[call])->used = true;
		buffer_put_varint(ids, tables->location_of_call.items[call]);
		while (is_inlined(symbols, call))
			call = symbols_call(symbols, call)->parent;
		if (call == CALL_CUT || symbols_call(symbols, call)->parent == CALL_EMPTY)
			return NULL;
		call = symbols_call(symbols, call)->parent;
	}
}

/* Processes load a module at different addresses; one of them stands for all. */
static struct error *put_address(struct pprof_tables *tables, const struct place *place,
				 struct buffer *message)
{
	const struct catalog *catalog = tables->playback->catalog;
	const struct frame *frame = catalog_frame(catalog, place->frame);
	const struct map_entry *latest = map_find(&tables->latest_mapping, frame->module);
	struct pprof_mapping key = { .module = frame->module,
				     .mapping = latest ? latest->value : 0 };
	const struct mapping *mapping = catalog_mapping(catalog, key.mapping);
	while (key.mapping && frame->address - mapping->module_address >= mapping->size) {
		key.mapping = tables->earlier_mapping.items[key.mapping];
		mapping = catalog_mapping(catalog, key.mapping);
	}

	uint32_t id;
	TRY(intern_table_add(&tables->mappings, &key, &id));
	struct pprof_mapping *row = intern_table_row(&tables->mappings, id);
	row->highest_address = MAX(row->highest_address, frame->address);
	row->has_lines |= place->line != 0;
	protobuf_number(message, LOCATION_MAPPING, id + 1);
	protobuf_number(message, LOCATION_ADDRESS,
			frame->address - mapping->module_address + mapping->start);
	return NULL;
}

static struct error *put_location(struct pprof_tables *tables, uint32_t id, struct buffer *message)
{
	struct buffer line CLEANUP(buffer_deinit) = { 0 };
	protobuf_number(message, LOCATION_ID, id);
	if (id <= ARRAY_LENGTH(mark_names)) {
		protobuf_number(&line, LINE_FUNCTION, id);
		protobuf_nest(message, LOCATION_LINE, &line);
		return NULL;
	}
	for (;; id = location_at(tables, id)->outer) {
		const struct place *place =
			symbols_place(&tables->playback->symbols, location_at(tables, id)->place);
		uint32_t function;
		TRY(intern_table_add(&tables->functions,
				     &(struct pprof_function){ place->function, place->file },
				     &function));
		protobuf_number(&line, LINE_FUNCTION, function + 1);
		protobuf_number(&line, LINE_NUMBER, place->line);
		protobuf_nest(message, LOCATION_LINE, &line);
		if (!location_at(tables, id)->outer)
			return put_address(tables, place, message);
	}
}

static struct error *put_function(struct pprof_tables *tables, uint32_t index,
				  struct buffer *message)
{
	const struct symbols *symbols = &tables->playback->symbols;
	const struct pprof_function *row = intern_table_row(&tables->functions, index);
	protobuf_number(message, FUNCTION_ID, index + 1);
	if (index < ARRAY_LENGTH(mark_names))
		return pprof_put_string(tables, message, FUNCTION_NAME, mark_names[index]);
	const struct function *function = symbols_function(symbols, row->function);
	TRY(pprof_put_string(tables, message, FUNCTION_NAME, function->name));
	TRY(pprof_put_string(tables, message, FUNCTION_SYMBOL, function->symbol));
	return pprof_put_string(tables, message, FUNCTION_FILE, symbols_string(symbols, row->file));
}

static struct error *put_mapping(struct pprof_tables *tables, uint32_t index,
				 struct buffer *message)
{
	const struct catalog *catalog = tables->playback->catalog;
	const struct pprof_mapping *row = intern_table_row(&tables->mappings, index);
	const struct module *module = catalog_module(catalog, row->module);
	const struct mapping *mapping = catalog_mapping(catalog, row->mapping);
	protobuf_number(message, MAPPING_ID, index + 1);
	protobuf_number(message, MAPPING_START, mapping->start);
	protobuf_number(message, MAPPING_LIMIT,
			row->mapping ? mapping->start + mapping->size : row->highest_address + 1);
	protobuf_number(message, MAPPING_OFFSET, mapping->file_offset);
	protobuf_number(message, MAPPING_HAS_FUNCTIONS, true);
	protobuf_number(message, MAPPING_HAS_FILES, row->has_lines);
	protobuf_number(message, MAPPING_HAS_LINES, row->has_lines);
	protobuf_number(message, MAPPING_HAS_INLINED, row->has_lines);
	TRY(pprof_put_string(tables, message, MAPPING_FILE,
			     module->path ? catalog_string(catalog, module->path)
					  : module_short_name(catalog, module)));
	return pprof_put_string(tables, message, MAPPING_BUILD_ID,
				catalog_string(catalog, module->build_id));
}

/* pprof takes the first mapping for the program's own. */
static uint32_t find_program(const struct pprof_tables *tables)
{
	const struct catalog *catalog = tables->playback->catalog;
	for (uint32_t index = 0; index < tables->mappings.count; index++) {
		const struct pprof_mapping *row = intern_table_row(&tables->mappings, index);
		uint32_t image = catalog_mapping(catalog, row->mapping)->image;
		if (image && catalog_module(catalog, row->module)->path ==
				     catalog_image(catalog, image)->executable)
			return index;
	}
	return 0;
}

/* Protocol buffers demand valid UTF-8, and pprof prints names to a terminal as they are. */
static struct error *put_strings(const struct pprof_tables *tables, struct buffer *profile)
{
	struct capture safe CLEANUP(capture_deinit) = { 0 };
	TRY(capture_begin(&safe));
	VECTOR_FOR_EACH(text, &tables->strings.strings) {
		text_put(safe.file, *text);
		putc(0, safe.file);
	}
	TRY(capture_end(&safe));
	for (const char *text = safe.text; text < safe.text + safe.size; text += strlen(text) + 1)
		protobuf_bytes(profile, PROFILE_STRING, text, strlen(text));
	return NULL;
}

struct error *pprof_tables_write(struct pprof_tables *tables, struct buffer *profile)
{
	struct buffer message CLEANUP(buffer_deinit) = { 0 };
	for (uint32_t id = 1; id <= tables->locations.count; id++) {
		if (!location_at(tables, id)->used)
			continue;
		TRY(put_location(tables, id, &message));
		protobuf_nest(profile, PROFILE_LOCATION, &message);
	}
	for (uint32_t index = 0; index < tables->functions.count; index++) {
		TRY(put_function(tables, index, &message));
		protobuf_nest(profile, PROFILE_FUNCTION, &message);
	}
	uint32_t first = find_program(tables);
	for (uint32_t index = 0; index < tables->mappings.count; index++) {
		TRY(put_mapping(tables, (first + index) % tables->mappings.count, &message));
		protobuf_nest(profile, PROFILE_MAPPING, &message);
	}
	return put_strings(tables, profile);
}
