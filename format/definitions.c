#include "format/definitions.h"

#include <stddef.h>

#include "format/columns.h"

enum { NOT_A_REFERENCE = TABLE_COUNT, SPILL_SIZE = 8 << 20 };

static_assert(1 + MAX_FIELDS <= COLUMNS_PER_TABLE, "a table's count and fields fit its columns");

struct field {
	uint8_t offset;
	uint8_t size; /* 0 ends the list */
	uint8_t refers_to;
	bool is_addition; /* earlier writers lack it, so it is 0 once its column is used up */
};

#define FIELD(type, member, table, is_addition)                                                    \
	{                                                                                          \
		offsetof(struct type, member), sizeof(((struct type *)0)->member), table,          \
			is_addition                                                                \
	}
#define REFERENCE(type, member, table) FIELD(type, member, table, false)
#define NUMBER(type, member) REFERENCE(type, member, NOT_A_REFERENCE)
#define STRING(type, member) REFERENCE(type, member, TABLE_STRINGS)
#define ADDED_STRING(type, member) FIELD(type, member, TABLE_STRINGS, true)
#define ADDED_NUMBER(type, member) FIELD(type, member, NOT_A_REFERENCE, true)

/* A field's position here is the number of its column in the file, so only ever append. */
static const struct field schema[TABLE_COUNT][MAX_FIELDS + 1] = {
	[TABLE_MODULES] = { NUMBER(module, kind), STRING(module, path), STRING(module, build_id),
			    STRING(module, debug_source), ADDED_STRING(module, suppressions),
			    ADDED_NUMBER(module, suppressions_flaw),
			    ADDED_NUMBER(module, runtime) },
	[TABLE_LOCATIONS] = { STRING(location, function), STRING(location, file),
			      NUMBER(location, line),
			      REFERENCE(location, inlined_into, TABLE_LOCATIONS) },
	[TABLE_FRAMES] = { REFERENCE(frame, module, TABLE_MODULES), NUMBER(frame, address),
			   NUMBER(frame, offset), STRING(frame, name),
			   REFERENCE(frame, location, TABLE_LOCATIONS),
			   ADDED_NUMBER(frame, guessed), ADDED_NUMBER(frame, sighting),
			   ADDED_STRING(frame, later_name), ADDED_NUMBER(frame, is_unconfirmed) },
	[TABLE_STACKS] = { REFERENCE(stack, parent, TABLE_STACKS),
			   REFERENCE(stack, frame, TABLE_FRAMES) },
	[TABLE_IMAGES] = { NUMBER(image, pid), NUMBER(image, start_time), NUMBER(image, origin),
			   NUMBER(image, parent_pid), STRING(image, command),
			   STRING(image, executable), ADDED_STRING(image, title) },
	[TABLE_THREADS] = { REFERENCE(thread, image, TABLE_IMAGES), NUMBER(thread, tid),
			    STRING(thread, name) },
	[TABLE_MAPPINGS] = { REFERENCE(mapping, image, TABLE_IMAGES),
			     REFERENCE(mapping, module, TABLE_MODULES), NUMBER(mapping, time),
			     NUMBER(mapping, start), NUMBER(mapping, size),
			     NUMBER(mapping, file_offset), NUMBER(mapping, module_address) },
};

/* Ids below this one need no definition, and are the same in a segment and in the catalog. */
static uint32_t first_id(enum catalog_table table)
{
	return table == TABLE_STACKS ? STACK_CUT + 1 : 1;
}

static uint64_t load_field(const void *row, const struct field *field)
{
	const void *member = (const char *)row + field->offset;
	return field->size == sizeof(uint64_t) ? *(const uint64_t *)member
					       : *(const uint32_t *)member;
}

static void store_field(void *row, const struct field *field, uint64_t value)
{
	uint32_t narrow = value;
	memcpy((char *)row + field->offset,
	       field->size == sizeof(value) ? (void *)&value : (void *)&narrow, field->size);
}

size_t row_references(enum catalog_table table, const void *row, struct row_reference *references)
{
	size_t count = 0;
	for (const struct field *field = schema[table]; field->size; field++) {
		if (field->refers_to != NOT_A_REFERENCE)
			references[count++] =
				(struct row_reference){ field->refers_to, load_field(row, field) };
	}
	return count;
}

void definition_encoder_deinit(struct definition_encoder *encoder)
{
	for (int table = 0; table < TABLE_COUNT; table++)
		vector_deinit(&encoder->local_ids[table]);
	vector_deinit(&encoder->titles);
	map_deinit(&encoder->later_names);
	for (int column = 0; column < DEFINITION_COLUMN_COUNT; column++)
		buffer_deinit(&encoder->columns[column]);
}

void definition_encoder_begin_segment(struct definition_encoder *encoder)
{
	for (int table = 0; table < TABLE_COUNT; table++) {
		encoder->local_ids[table].count = 0;
		encoder->next_local_id[table] = first_id(table);
	}
	encoder->images_seen = 0;
	encoder->titles.count = 0;
}

static struct error *encode_row(struct definition_encoder *encoder, enum catalog_table table,
				uint32_t id)
{
	struct buffer *columns = &encoder->columns[table * COLUMNS_PER_TABLE + 1];
	if (table == TABLE_STRINGS) {
		const char *text = catalog_string(encoder->catalog, id);
		buffer_put(columns, text, strlen(text) + 1);
		encoder->pending_size += strlen(text) + 1;
		return NULL;
	}

	/* What the row refers to is defined first, and so gets the lower ids. */
	const struct field *fields = schema[table];
	const void *row = intern_table_row(&encoder->catalog->tables[table], id);
	uint64_t values[MAX_FIELDS];
	int count = 0;
	for (; fields[count].size; count++) {
		values[count] = load_field(row, &fields[count]);
		if (fields[count].refers_to == NOT_A_REFERENCE)
			continue;
		uint32_t local_id;
		TRY(definition_encoder_use(encoder, fields[count].refers_to, values[count],
					   &local_id));
		values[count] = local_id;
	}
	for (int index = 0; index < count; index++) {
		if (fields[index].refers_to == table && values[index])
			values[index] = encoder->next_local_id[table] - values[index];
		buffer_put_varint(&columns[index], values[index]);
	}
	encoder->pending_size += count * VARINT_MAX_SIZE;
	return NULL;
}

static uint64_t later_name_of(const struct definition_encoder *encoder, uint32_t id)
{
	const struct frame *frame = catalog_frame(encoder->catalog, id);
	return (uint64_t)frame->later_name << 1 | (frame->is_unconfirmed != 0);
}

struct error *definition_encoder_define(struct definition_encoder *encoder,
					enum catalog_table table, uint32_t id, uint32_t *local_id)
{
	*local_id = id;
	if (id < first_id(table))
		return NULL;
	if (catalog_is_dropped(encoder->catalog, table, id))
		return error_create(STALE_ID);
	TRY(encode_row(encoder, table, id));
	if (encoder->next_local_id[table] >= SEGMENT_MAX_ROWS)
		return error_create("a segment needs more than %d definitions", SEGMENT_MAX_ROWS);
	TRY(VECTOR_EXTEND(&encoder->local_ids[table], (size_t)id + 1));
	*local_id = encoder->local_ids[table].items[id] = encoder->next_local_id[table]++;
	encoder->pending_rows[table]++;
	if (table == TABLE_IMAGES) {
		TRY(VECTOR_EXTEND(&encoder->titles, (size_t)id + 1));
		encoder->titles.items[id] = catalog_image(encoder->catalog, id)->title;
	}
	if (table == TABLE_FRAMES && catalog_frame(encoder->catalog, id)->sighting)
		TRY(map_set(&encoder->later_names, id, later_name_of(encoder, id)));
	return encoder->pending_size >= SPILL_SIZE ? encoder->spill(encoder->spill_context) : NULL;
}

static bool is_defined(const struct definition_encoder *encoder, enum catalog_table table,
		       uint32_t id)
{
	return id < encoder->local_ids[table].count && encoder->local_ids[table].items[id];
}

struct error *definition_encoder_forget_dropped(struct definition_encoder *encoder)
{
	encoder->local_ids[TABLE_MAPPINGS].count = 0;
	encoder->mappings_seen = 1;
	encoder->renamings_seen = 0;
	for (int table = 0; table < TABLE_MAPPINGS; table++) {
		id_list *local_ids = &encoder->local_ids[table];
		for (uint32_t id = 0; id < local_ids->count; id++) {
			if (local_ids->items[id] && catalog_is_dropped(encoder->catalog, table, id))
				local_ids->items[id] = 0;
		}
	}
	struct map later_names CLEANUP(map_deinit) = encoder->later_names;
	encoder->later_names = (struct map){ 0 };
	MAP_FOR_EACH(entry, &later_names) {
		if (!catalog_is_dropped(encoder->catalog, TABLE_FRAMES, entry->key))
			TRY(map_set(&encoder->later_names, entry->key, entry->value));
	}
	return NULL;
}

struct error *definition_encoder_add_titles(struct definition_encoder *encoder)
{
	for (uint32_t id = 1, local_id; id < encoder->titles.count; id++) {
		if (is_defined(encoder, TABLE_IMAGES, id) &&
		    encoder->titles.items[id] != catalog_image(encoder->catalog, id)->title)
			TRY(definition_encoder_define(encoder, TABLE_IMAGES, id, &local_id));
	}
	return NULL;
}

struct error *definition_encoder_add_later_names(struct definition_encoder *encoder)
{
	const id_list *renamed = &encoder->catalog->renamed_frames;
	while (encoder->renamings_seen < renamed->count) {
		uint32_t id = renamed->items[encoder->renamings_seen++];
		const struct map_entry *written = map_find(&encoder->later_names, id);
		if (written && written->value != later_name_of(encoder, id))
			TRY(definition_encoder_define(encoder, TABLE_FRAMES, id, &id));
	}
	return NULL;
}

struct error *definition_encoder_add_mappings(struct definition_encoder *encoder)
{
	if (encoder->images_seen != encoder->next_local_id[TABLE_IMAGES])
		encoder->mappings_seen = 1;
	encoder->images_seen = encoder->next_local_id[TABLE_IMAGES];
	while (encoder->mappings_seen < catalog_count(encoder->catalog, TABLE_MAPPINGS)) {
		uint32_t id = encoder->mappings_seen++;
		uint32_t image = catalog_mapping(encoder->catalog, id)->image;
		if (!image || is_defined(encoder, TABLE_IMAGES, image))
			TRY(definition_encoder_use(encoder, TABLE_MAPPINGS, id, &id));
	}
	return NULL;
}

bool definition_encoder_is_crowded(const struct definition_encoder *encoder)
{
	for (int table = 0; table < TABLE_COUNT; table++) {
		if (encoder->next_local_id[table] >= SEGMENT_MAX_ROWS / 2)
			return true;
	}
	return false;
}

void definition_encoder_take(struct definition_encoder *encoder, struct buffer *payload)
{
	for (int table = 0; table < TABLE_COUNT; table++) {
		if (encoder->pending_rows[table])
			buffer_put_varint(&encoder->columns[table * COLUMNS_PER_TABLE],
					  encoder->pending_rows[table]);
		encoder->pending_rows[table] = 0;
	}
	for (int column = 0; column < DEFINITION_COLUMN_COUNT; column++)
		column_move(payload, column, &encoder->columns[column]);
	encoder->pending_size = 0;
}

void definition_decoder_deinit(struct definition_decoder *decoder)
{
	for (int table = 0; table < TABLE_COUNT; table++)
		vector_deinit(&decoder->catalog_ids[table]);
}

struct error *definition_decoder_begin_segment(struct definition_decoder *decoder)
{
	for (int table = 0; table < TABLE_COUNT; table++) {
		decoder->catalog_ids[table].count = 0;
		for (uint32_t id = 0; id < first_id(table); id++)
			TRY(VECTOR_PUSH(&decoder->catalog_ids[table], id));
	}
	return NULL;
}

static struct error *decode_string(struct definition_decoder *decoder, struct cursor *column,
				   uint32_t *id)
{
	const char *text = cursor_string(column);
	if (column->failed)
		return error_create("a string lacks its end");
	if (strlen(text) > STRING_MAX_LENGTH)
		return error_create("a string is longer than the limit of %d", STRING_MAX_LENGTH);
	return catalog_add_string(decoder->catalog, text, id);
}

static struct error *decode_row(struct definition_decoder *decoder, enum catalog_table table,
				struct cursor *columns, uint32_t *id)
{
	if (table == TABLE_STRINGS)
		return decode_string(decoder, columns, id);

	union catalog_row row;
	memset(&row, 0, sizeof(row));
	for (const struct field *field = schema[table]; field->size; field++, columns++) {
		uint64_t value =
			field->is_addition && !cursor_left(columns) ? 0 : cursor_varint(columns);
		if (columns->failed || (field->size < sizeof(value) && value > UINT32_MAX))
			return error_create("a definition is malformed");
		if (field->refers_to != NOT_A_REFERENCE) {
			if (field->refers_to == table && value)
				value = decoder->catalog_ids[table].count - value;
			const id_list *targets = &decoder->catalog_ids[field->refers_to];
			if (value >= targets->count)
				return error_create("a definition refers to one that is missing");
			value = targets->items[value];
		}
		store_field(&row, field, value);
	}
	/* A kind or origin from a later version is read as the one that claims least. */
	if (table == TABLE_MODULES && row.module.kind >= MODULE_KIND_COUNT)
		row.module.kind = MODULE_UNREADABLE;
	if (table == TABLE_IMAGES && row.image.origin >= IMAGE_ORIGIN_COUNT)
		row.image.origin = IMAGE_ATTACHED;
	TRY(catalog_add(decoder->catalog, table, &row, id));
	if (table == TABLE_IMAGES && *id && row.image.title)
		catalog_image(decoder->catalog, *id)->title = row.image.title;
	if (table == TABLE_FRAMES && row.frame.sighting && row.frame.later_name)
		TRY(catalog_rename_frame(decoder->catalog, *id, row.frame.later_name,
					 row.frame.is_unconfirmed));
	return NULL;
}

static bool has_leftovers(enum catalog_table table, const struct cursor *columns)
{
	size_t left = cursor_left(&columns[0]) + cursor_left(&columns[1]);
	for (int field = 1; schema[table][field].size; field++)
		left += cursor_left(&columns[1 + field]);
	return left;
}

struct error *definition_decoder_read(struct definition_decoder *decoder, struct cursor payload)
{
	struct cursor all_columns[DEFINITION_COLUMN_COUNT];
	TRY(columns_split(payload, all_columns, DEFINITION_COLUMN_COUNT));

	for (int table = 0; table < TABLE_COUNT; table++) {
		struct cursor *columns = &all_columns[table * COLUMNS_PER_TABLE];
		id_list *ids = &decoder->catalog_ids[table];
		uint64_t rows = cursor_left(columns) ? cursor_varint(columns) : 0;
		if (columns->failed || rows > SEGMENT_MAX_ROWS - ids->count)
			return error_create("a table has more rows than the limit of %d",
					    SEGMENT_MAX_ROWS);
		for (; rows; rows--) {
			uint32_t id = 0;
			TRY(decode_row(decoder, table, columns + 1, &id));
			TRY(VECTOR_PUSH(ids, id));
		}
		if (has_leftovers(table, columns))
			return error_create("a table has more values than rows");
	}
	return NULL;
}
