#include "analyzer/emit/parquet_leaf.h"

#include "analyzer/emit/thrift.h"
#include "common/cursor.h"
#include "common/safe_text.h"

enum { LENGTH_SIZE = 4, DELTAS_PER_BLOCK = 128 };

void parquet_leaf_deinit(struct parquet_leaf *leaf)
{
	buffer_deinit(&leaf->repetitions.bytes);
	buffer_deinit(&leaf->definitions.bytes);
	buffer_deinit(&leaf->values.bytes);
}

static void put_bit(struct packed_bits *bits, bool bit)
{
	unsigned place = bits->count++ % 8;
	if (!place)
		buffer_put_byte(&bits->bytes, bit);
	else if (!bits->bytes.failed)
		bits->bytes.bytes[bits->bytes.size - 1] |= bit << place;
}

static void put_text(struct buffer *values, const char *text)
{
	size_t room = strlen(text) * ESCAPE_LENGTH + 1;
	if (!buffer_reserve(values, LENGTH_SIZE + room))
		return;
	size_t length =
		text_escape(&text, (char *)values->bytes + values->size + LENGTH_SIZE, room);
	for (unsigned byte = 0; byte < LENGTH_SIZE; byte++)
		buffer_put_byte(values, length >> 8 * byte);
	values->size += length;
}

size_t parquet_leaf_add(struct parquet_leaf *leaf, const struct cell *cell, bool repeats)
{
	struct buffer *values = &leaf->values.bytes;
	size_t before = values->size;
	if (leaf->part)
		put_bit(&leaf->repetitions, repeats);
	put_bit(&leaf->definitions, cell->is_known);
	if (!cell->is_known)
		return 1;
	if (leaf->type == CELL_FLAG)
		put_bit(&leaf->values, cell->number);
	else if (leaf->type == CELL_TEXT)
		put_text(values, cell->text);
	else if (leaf->type == CELL_ADDRESS || leaf->type == CELL_REAL)
		buffer_put_unsigned(values, cell->number, sizeof(uint64_t));
	else
		buffer_put_unsigned(values, MIN(cell->number, (uint64_t)INT64_MAX),
				    sizeof(uint64_t));
	return 1 + values->size - before;
}

enum parquet_encoding parquet_leaf_encoding(const struct parquet_leaf *leaf)
{
	bool drifts = leaf->type == CELL_SERIAL || leaf->type == CELL_TIME;
	return drifts && leaf->values.bytes.size ? ENCODING_DELTA_BINARY_PACKED : ENCODING_PLAIN;
}

/* All levels go into one bit-packed run, since zstd finds the repeats. */
static void put_levels(struct buffer *page, const struct packed_bits *levels)
{
	struct buffer header CLEANUP(buffer_deinit) = { 0 };
	buffer_put_varint(&header, levels->bytes.size << 1 | 1);
	buffer_put_unsigned(page, header.size + levels->bytes.size, LENGTH_SIZE);
	buffer_put(page, header.bytes, header.size);
	buffer_put(page, levels->bytes.bytes, levels->bytes.size);
	page->failed |= header.failed;
}

/* A block has one miniblock, which is padded. Its width is whole bytes, which suits zstd. */
static void put_delta_block(struct buffer *page, const int64_t *deltas, size_t count)
{
	int64_t least = INT64_MAX;
	int64_t most = INT64_MIN;
	for (size_t index = 0; index < count; index++) {
		least = MIN(least, deltas[index]);
		most = MAX(most, deltas[index]);
	}
	unsigned width = 0;
	for (uint64_t range = (uint64_t)most - (uint64_t)least; range; range >>= 8)
		width++;
	put_zigzag(page, least);
	buffer_put_byte(page, width * 8);
	for (size_t index = 0; width && index < DELTAS_PER_BLOCK; index++)
		buffer_put_unsigned(
			page, index < count ? (uint64_t)deltas[index] - (uint64_t)least : 0, width);
}

/* No value is negative, so no difference overflows. */
static void put_deltas(struct buffer *page, const struct buffer *values)
{
	struct cursor cursor = cursor_over(values->bytes, values->size);
	size_t count = values->size / sizeof(uint64_t);
	int64_t previous = (int64_t)cursor_unsigned(&cursor, sizeof(uint64_t));
	buffer_put_varint(page, DELTAS_PER_BLOCK);
	buffer_put_varint(page, 1); /* miniblocks in a block */
	buffer_put_varint(page, count);
	put_zigzag(page, previous);
	for (size_t done = 1; done < count;) {
		int64_t deltas[DELTAS_PER_BLOCK];
		size_t filled = 0;
		for (; filled < DELTAS_PER_BLOCK && done < count; done++) {
			int64_t value = (int64_t)cursor_unsigned(&cursor, sizeof(uint64_t));
			deltas[filled++] = value - previous;
			previous = value;
		}
		put_delta_block(page, deltas, filled);
	}
}

void parquet_leaf_move_to_page(struct parquet_leaf *leaf, struct buffer *page)
{
	struct packed_bits *parts[] = { &leaf->repetitions, &leaf->definitions, &leaf->values };
	if (leaf->part)
		put_levels(page, &leaf->repetitions);
	put_levels(page, &leaf->definitions);
	if (parquet_leaf_encoding(leaf) != ENCODING_PLAIN)
		put_deltas(page, &leaf->values.bytes);
	else if (leaf->values.bytes.size)
		buffer_put(page, leaf->values.bytes.bytes, leaf->values.bytes.size);
	for (size_t index = 0; index < ARRAY_LENGTH(parts); index++) {
		page->failed |= parts[index]->bytes.failed;
		parts[index]->bytes.size = parts[index]->count = 0;
	}
}
