/*
 * Definitions: catalog rows as a segment stores them, one column for each field.
 *
 * A segment numbers its rows by itself, in the order it defines them, so that it can be read
 * without the segments before it. Both directions translate between these local ids and catalog
 * ids.
 */
#pragma once

#include "common/buffer.h"
#include "common/cursor.h"
#include "common/map.h"
#include "format/catalog.h"

enum {
	/* Table t has the columns 16t (its count of rows) and 16t + 1 onwards (its fields). */
	COLUMNS_PER_TABLE = 16,
	DEFINITION_COLUMN_COUNT = TABLE_COUNT * COLUMNS_PER_TABLE,
	SEGMENT_MAX_ROWS = 1 << 24, /* in each table */
	MAX_FIELDS = 9, /* of a row */
};

struct row_reference {
	enum catalog_table table;
	uint32_t id;
};

/* Lists the ids in a row of any table but the strings, and returns how many there are. */
size_t row_references(enum catalog_table table, const void *row, struct row_reference *references);

struct definition_encoder {
	const struct catalog *catalog;
	/* This is called when the pending rows would fill a chunk, and must take them. */
	struct error *(*spill)(void *context);
	void *spill_context;
	id_list local_ids[TABLE_COUNT]; /* by catalog id; 0 until it is defined */
	uint32_t next_local_id[TABLE_COUNT];
	uint32_t pending_rows[TABLE_COUNT];
	/*
	 * definition_encoder_add_mappings has checked the mappings below `mappings_seen`. It starts
	 * over when another image is defined, which it tells by `images_seen`.
	 */
	uint32_t mappings_seen;
	uint32_t images_seen;
	id_list titles; /* by an image's catalog id: the title in its latest definition */
	/* By the id of each sighting that any segment has defined: the later name that it had. */
	struct map later_names;
	size_t renamings_seen;
	size_t pending_size; /* an upper bound, in bytes */
	struct buffer columns[DEFINITION_COLUMN_COUNT];
};

void definition_encoder_deinit(struct definition_encoder *encoder);

/* Forgets what was defined. Nothing may be pending. */
void definition_encoder_begin_segment(struct definition_encoder *encoder);

/* Defines a row that the segment lacks, and first the rows that it refers to. */
MUST_CHECK struct error *definition_encoder_define(struct definition_encoder *encoder,
						   enum catalog_table table, uint32_t id,
						   uint32_t *local_id);

/* Gives a row's local id, and defines the row if the segment lacks it. */
static inline struct error *definition_encoder_use(struct definition_encoder *encoder,
						   enum catalog_table table, uint32_t id,
						   uint32_t *local_id)
{
	const id_list *known = &encoder->local_ids[table];
	*local_id = id < known->count ? known->items[id] : 0;
	return *local_id || !id ? NULL : definition_encoder_define(encoder, table, id, local_id);
}

/* Must follow each sweep of the catalog. The segment then defines its mappings again. */
MUST_CHECK struct error *definition_encoder_forget_dropped(struct definition_encoder *encoder);

/* Defines again each image whose title has changed since the segment defined it. */
MUST_CHECK struct error *definition_encoder_add_titles(struct definition_encoder *encoder);

/* Defines again each frame that was renamed after this or an earlier segment defined it. */
MUST_CHECK struct error *definition_encoder_add_later_names(struct definition_encoder *encoder);

/* Defines the mappings of the images that are defined, and those that have no image. */
MUST_CHECK struct error *definition_encoder_add_mappings(struct definition_encoder *encoder);

/* Whether a table has reached half of its limit, so that a new segment is due. */
bool definition_encoder_is_crowded(const struct definition_encoder *encoder);

/* Moves the pending rows into a payload. */
void definition_encoder_take(struct definition_encoder *encoder, struct buffer *payload);

struct definition_decoder {
	struct catalog *catalog;
	id_list catalog_ids[TABLE_COUNT]; /* by local id */
};

void definition_decoder_deinit(struct definition_decoder *decoder);
MUST_CHECK struct error *definition_decoder_begin_segment(struct definition_decoder *decoder);
MUST_CHECK struct error *definition_decoder_read(struct definition_decoder *decoder,
						 struct cursor payload);
