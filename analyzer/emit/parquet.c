/* The layout of the file. Each field of a Thrift struct has its name from parquet.thrift beside it.
 */
#include "analyzer/emit/parquet.h"

#include <zstd.h>

#include "analyzer/emit/parquet_leaf.h"
#include "analyzer/emit/thrift.h"
#include "common/vector.h"

#define MAGIC "PAR1"

enum { ROW_GROUP_BYTES = 8 << 20, COMPRESSION_LEVEL = 3 };

/* These numbers are Parquet's. */
enum physical_type { TYPE_BOOLEAN = 0, TYPE_INT64 = 2, TYPE_DOUBLE = 5, TYPE_BYTE_ARRAY = 6 };
enum repetition { REQUIRED, OPTIONAL, REPEATED };
enum { CONVERTED_UTF8 = 0, CONVERTED_MAP = 1, CONVERTED_TIMESTAMP_MICROS = 10 };
enum { LOGICAL_STRING = 1, LOGICAL_MAP = 2, LOGICAL_TIMESTAMP = 8, UNIT_MICROS = 2 };
enum { CODEC_UNCOMPRESSED = 0, CODEC_ZSTD = 6 };
enum page_type { DATA_PAGE = 0, DICTIONARY_PAGE = 2 };

struct parquet {
	FILE *file;
	uint64_t offset;
	struct parquet_schema schema;
	VECTOR(struct parquet_leaf) leaves;
	uint64_t rows; /* of the finished groups */
	uint64_t waiting_rows;
	size_t waiting_bytes;
	size_t group_count;
	struct buffer groups; /* their RowGroup structs */
	VECTOR(uint64_t) stamp_offsets; /* each group's in turn */
	ZSTD_CCtx *compressor;
	struct buffer page;
	struct buffer compressed;
	struct buffer header;
};

/* What one column has in one row group. */
struct column_chunk {
	const struct parquet_leaf *leaf;
	enum parquet_encoding encoding;
	size_t value_count;
	uint64_t offset;
	uint64_t data_offset;
	uint64_t raw_size;
};

static void write_bytes(struct parquet *parquet, const void *bytes, size_t size)
{
	fwrite(bytes, 1, size, parquet->file);
	parquet->offset += size;
}

static bool is_map(enum cell_type type)
{
	return type == CELL_TEXT_MAP || type == CELL_NUMBER_MAP;
}

static struct error *add_leaves(struct parquet *parquet, const struct table_column *column)
{
	struct parquet_leaf leaf = { column->name, .type = column->type };
	if (is_map(column->type)) {
		TRY(VECTOR_PUSH(&parquet->leaves,
				(struct parquet_leaf){ column->name, "key", .type = CELL_TEXT }));
		leaf.part = "value";
		leaf.type = column->type == CELL_TEXT_MAP ? CELL_TEXT : CELL_NUMBER;
	}
	return VECTOR_PUSH(&parquet->leaves, leaf);
}

struct error *parquet_create(FILE *file, struct parquet_schema schema, struct parquet **parquet)
{
	TRY_ALLOCATE(*parquet, 1);
	**parquet = (struct parquet){ file, .schema = schema, .compressor = ZSTD_createCCtx() };
	TRY_MEMORY((*parquet)->compressor);
	for (size_t index = 0; index < schema.column_count; index++)
		TRY(add_leaves(*parquet, &schema.columns[index]));
	write_bytes(*parquet, MAGIC, strlen(MAGIC));
	return NULL;
}

void parquet_destroy(struct parquet *parquet)
{
	if (!parquet)
		return;
	VECTOR_FOR_EACH(leaf, &parquet->leaves)
		parquet_leaf_deinit(leaf);
	vector_deinit(&parquet->leaves);
	vector_deinit(&parquet->stamp_offsets);
	buffer_deinit(&parquet->groups);
	buffer_deinit(&parquet->page);
	buffer_deinit(&parquet->compressed);
	buffer_deinit(&parquet->header);
	ZSTD_freeCCtx(parquet->compressor);
	free(parquet);
}

static enum physical_type physical_type(enum cell_type type)
{
	return type == CELL_FLAG   ? TYPE_BOOLEAN
	       : type == CELL_REAL ? TYPE_DOUBLE
	       : type == CELL_TEXT ? TYPE_BYTE_ARRAY
				   : TYPE_INT64;
}

/* `stored` is the page in hand, or what compressing has made of it. */
static struct error *write_page(struct parquet *parquet, struct column_chunk *chunk,
				enum page_type type, const struct buffer *stored)
{
	struct thrift thrift = { .bytes = &parquet->header };
	thrift_begin(&thrift, THRIFT_ITEM);
	thrift_i32(&thrift, 1, type);
	thrift_i32(&thrift, 2, (int32_t)parquet->page.size); /* uncompressed_page_size */
	thrift_i32(&thrift, 3, (int32_t)stored->size); /* compressed_page_size */
	if (type == DATA_PAGE) {
		thrift_begin(&thrift, 5); /* data_page_header */
		thrift_i32(&thrift, 1, (int32_t)chunk->value_count);
		thrift_i32(&thrift, 2, chunk->encoding);
		thrift_i32(&thrift, 3, ENCODING_RLE); /* definition_level_encoding */
		thrift_i32(&thrift, 4, ENCODING_RLE); /* repetition_level_encoding */
	} else {
		thrift_begin(&thrift, 7); /* dictionary_page_header */
		thrift_i32(&thrift, 1, 1); /* num_values */
		thrift_i32(&thrift, 2, ENCODING_PLAIN);
	}
	thrift_end(&thrift);
	thrift_end(&thrift);
	TRY(buffer_check(&parquet->header) ?: buffer_check(&parquet->page));

	chunk->data_offset = parquet->offset;
	chunk->raw_size += parquet->header.size + parquet->page.size;
	write_bytes(parquet, parquet->header.bytes, parquet->header.size);
	write_bytes(parquet, stored->bytes, stored->size);
	parquet->header.size = parquet->page.size = 0;
	return NULL;
}

/* A stamp is an uncompressed dictionary of one value, so that it can be filled in later. */
static struct error *write_stamp_chunk(struct parquet *parquet, struct column_chunk *chunk)
{
	struct buffer *page = &parquet->page;
	chunk->encoding = ENCODING_RLE_DICTIONARY;
	chunk->value_count = parquet->waiting_rows;
	buffer_put_unsigned(page, PARQUET_STAMP_LENGTH, sizeof(uint32_t));
	buffer_put(page, (char[PARQUET_STAMP_LENGTH]){ 0 }, PARQUET_STAMP_LENGTH);
	TRY(write_page(parquet, chunk, DICTIONARY_PAGE, page));
	TRY(VECTOR_PUSH(&parquet->stamp_offsets, parquet->offset - PARQUET_STAMP_LENGTH));

	buffer_put_byte(page, 1); /* the bits of an index */
	buffer_put_varint(page, parquet->waiting_rows << 1); /* one run, */
	buffer_put_byte(page, 0); /* of this index */
	return write_page(parquet, chunk, DATA_PAGE, page);
}

static struct error *write_leaf_chunk(struct parquet *parquet, struct parquet_leaf *leaf,
				      struct column_chunk *chunk)
{
	struct buffer *page = &parquet->page;
	struct buffer *compressed = &parquet->compressed;
	chunk->encoding = parquet_leaf_encoding(leaf);
	chunk->value_count = leaf->definitions.count;
	parquet_leaf_move_to_page(leaf, page);
	compressed->size = 0;
	TRY_MEMORY(buffer_reserve(compressed, ZSTD_compressBound(page->size)));
	size_t size =
		ZSTD_compressCCtx(parquet->compressor, compressed->bytes, compressed->capacity,
				  page->bytes, page->size, COMPRESSION_LEVEL);
	TRY_MEMORY(!ZSTD_isError(size));
	compressed->size = size;
	return write_page(parquet, chunk, DATA_PAGE, compressed);
}

static void describe_chunk(struct thrift *thrift, const struct column_chunk *chunk, uint64_t end)
{
	const struct parquet_leaf *leaf = chunk->leaf;
	bool is_stamp = chunk->encoding == ENCODING_RLE_DICTIONARY;
	thrift_begin(thrift, THRIFT_ITEM);
	thrift_i64(thrift, 2, 0); /* file_offset, which is deprecated */
	thrift_begin(thrift, 3); /* meta_data */
	thrift_i32(thrift, 1, physical_type(leaf->type));
	thrift_list(thrift, 2, THRIFT_I32, 2); /* encodings */
	thrift_i32(thrift, THRIFT_ITEM, is_stamp ? ENCODING_PLAIN : ENCODING_RLE);
	thrift_i32(thrift, THRIFT_ITEM, chunk->encoding);
	thrift_list(thrift, 3, THRIFT_STRING, leaf->part ? 3 : 1); /* path_in_schema */
	thrift_string(thrift, THRIFT_ITEM, leaf->column);
	if (leaf->part) {
		thrift_string(thrift, THRIFT_ITEM, "key_value");
		thrift_string(thrift, THRIFT_ITEM, leaf->part);
	}
	thrift_i32(thrift, 4, is_stamp ? CODEC_UNCOMPRESSED : CODEC_ZSTD);
	thrift_i64(thrift, 5, chunk->value_count);
	thrift_i64(thrift, 6, chunk->raw_size); /* total_uncompressed_size */
	thrift_i64(thrift, 7, end - chunk->offset); /* total_compressed_size */
	thrift_i64(thrift, 9, chunk->data_offset);
	if (is_stamp)
		thrift_i64(thrift, 11, chunk->offset); /* dictionary_page_offset */
	thrift_end(thrift);
	thrift_end(thrift);
}

static struct parquet_leaf stamp_leaf(const struct parquet *parquet, size_t index)
{
	return (struct parquet_leaf){ parquet->schema.stamp_names[index], .type = CELL_TEXT };
}

static struct error *write_row_group(struct parquet *parquet)
{
	size_t stamp_count = parquet->schema.stamp_count;
	uint64_t raw_size = 0;
	struct thrift thrift = { .bytes = &parquet->groups };
	thrift_begin(&thrift, THRIFT_ITEM);
	thrift_list(&thrift, 1, THRIFT_STRUCT, stamp_count + parquet->leaves.count); /* columns */
	for (size_t index = 0; index < stamp_count; index++) {
		struct parquet_leaf leaf = stamp_leaf(parquet, index);
		struct column_chunk chunk = { &leaf, .offset = parquet->offset };
		TRY(write_stamp_chunk(parquet, &chunk));
		describe_chunk(&thrift, &chunk, parquet->offset);
		raw_size += chunk.raw_size;
	}
	VECTOR_FOR_EACH(leaf, &parquet->leaves) {
		struct column_chunk chunk = { leaf, .offset = parquet->offset };
		TRY(write_leaf_chunk(parquet, leaf, &chunk));
		describe_chunk(&thrift, &chunk, parquet->offset);
		raw_size += chunk.raw_size;
	}
	thrift_i64(&thrift, 2, raw_size); /* total_byte_size */
	thrift_i64(&thrift, 3, parquet->waiting_rows);
	thrift_end(&thrift);

	parquet->group_count++;
	parquet->rows += parquet->waiting_rows;
	parquet->waiting_rows = parquet->waiting_bytes = 0;
	return buffer_check(&parquet->groups);
}

static size_t add_map(struct parquet_leaf *leaves, const struct cell *map)
{
	static const struct cell empty[2];

	size_t size = 0;
	const struct cell *pairs = map->pair_count ? map->pairs : empty;
	for (size_t index = 0; index < 2 * (size_t)MAX(map->pair_count, 1U); index++)
		size += parquet_leaf_add(&leaves[index % 2], &pairs[index], index >= 2);
	return size;
}

struct error *parquet_add_row(struct parquet *parquet, const struct cell *cells)
{
	struct parquet_leaf *leaf = parquet->leaves.items;
	for (const struct cell *cell = cells; cell < cells + parquet->schema.column_count; cell++) {
		parquet->waiting_bytes +=
			leaf->part ? add_map(leaf, cell) : parquet_leaf_add(leaf, cell, false);
		leaf += leaf->part ? 2 : 1;
	}
	parquet->waiting_rows++;
	return parquet->waiting_bytes < ROW_GROUP_BYTES ? NULL : write_row_group(parquet);
}

/* Older readers know only the converted type. */
static void annotate(struct thrift *thrift, int converted, unsigned logical)
{
	thrift_i32(thrift, 6, converted);
	thrift_begin(thrift, 10); /* logicalType */
	thrift_begin(thrift, logical);
	if (logical == LOGICAL_TIMESTAMP) {
		thrift_field(thrift, 1, THRIFT_TRUE); /* isAdjustedToUTC */
		thrift_begin(thrift, 2); /* unit */
		thrift_begin(thrift, UNIT_MICROS);
		thrift_end(thrift);
		thrift_end(thrift);
	}
	thrift_end(thrift);
	thrift_end(thrift);
}

static void describe_leaf(struct thrift *thrift, const struct parquet_leaf *leaf,
			  enum repetition repetition)
{
	thrift_begin(thrift, THRIFT_ITEM);
	thrift_i32(thrift, 1, physical_type(leaf->type));
	thrift_i32(thrift, 3, repetition);
	thrift_string(thrift, 4, leaf->part ?: leaf->column);
	if (leaf->type == CELL_TEXT)
		annotate(thrift, CONVERTED_UTF8, LOGICAL_STRING);
	if (leaf->type == CELL_TIME)
		annotate(thrift, CONVERTED_TIMESTAMP_MICROS, LOGICAL_TIMESTAMP);
	thrift_end(thrift);
}

/* These are the two groups above a map's leaves. */
static void describe_map(struct thrift *thrift, const char *name)
{
	thrift_begin(thrift, THRIFT_ITEM);
	thrift_i32(thrift, 3, REQUIRED);
	thrift_string(thrift, 4, name);
	thrift_i32(thrift, 5, 1); /* num_children */
	annotate(thrift, CONVERTED_MAP, LOGICAL_MAP);
	thrift_end(thrift);

	thrift_begin(thrift, THRIFT_ITEM);
	thrift_i32(thrift, 3, REPEATED);
	thrift_string(thrift, 4, "key_value");
	thrift_i32(thrift, 5, 2); /* num_children */
	thrift_end(thrift);
}

static void describe_schema(struct thrift *thrift, const struct parquet *parquet)
{
	const struct parquet_schema *schema = &parquet->schema;
	size_t maps = parquet->leaves.count - schema->column_count;
	thrift_list(thrift, 2, THRIFT_STRUCT,
		    1 + schema->stamp_count + parquet->leaves.count + 2 * maps); /* schema */
	thrift_begin(thrift, THRIFT_ITEM);
	thrift_string(thrift, 4, "schema"); /* the root's name */
	thrift_i32(thrift, 5, (int32_t)(schema->stamp_count + schema->column_count));
	thrift_end(thrift);
	for (size_t index = 0; index < schema->stamp_count; index++) {
		struct parquet_leaf leaf = stamp_leaf(parquet, index);
		describe_leaf(thrift, &leaf, REQUIRED);
	}
	VECTOR_FOR_EACH(leaf, &parquet->leaves) {
		if (leaf->part && strcmp(leaf->part, "key") == 0)
			describe_map(thrift, leaf->column);
		describe_leaf(thrift, leaf, leaf->part ? REQUIRED : OPTIONAL);
	}
}

struct error *parquet_finish(struct parquet *parquet, const char *const *stamps)
{
	if (parquet->waiting_rows)
		TRY(write_row_group(parquet));

	struct buffer footer CLEANUP(buffer_deinit) = { 0 };
	struct thrift thrift = { .bytes = &footer };
	thrift_begin(&thrift, THRIFT_ITEM);
	thrift_i32(&thrift, 1, 1); /* version */
	describe_schema(&thrift, parquet);
	thrift_i64(&thrift, 3, parquet->rows);
	thrift_list(&thrift, 4, THRIFT_STRUCT, parquet->group_count); /* row_groups */
	if (parquet->group_count)
		buffer_put(&footer, parquet->groups.bytes, parquet->groups.size);
	thrift_string(&thrift, 6, "reel version " REEL_VERSION); /* created_by */
	thrift_end(&thrift);
	buffer_put_unsigned(&footer, footer.size, sizeof(uint32_t));
	buffer_put(&footer, MAGIC, strlen(MAGIC));
	TRY(buffer_check(&footer));
	write_bytes(parquet, footer.bytes, footer.size);

	/* A seek fails only if the flush before it does, which the file then shows. */
	for (size_t index = 0; index < parquet->stamp_offsets.count; index++) {
		if (fseeko(parquet->file, (off_t)parquet->stamp_offsets.items[index], SEEK_SET) ==
		    0)
			fwrite(stamps[index % parquet->schema.stamp_count], 1, PARQUET_STAMP_LENGTH,
			       parquet->file);
	}
	return NULL;
}
