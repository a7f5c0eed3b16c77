#include "format/segment_decoder.h"

#include "format/columns.h"

struct error *segment_decoder_init(struct segment_decoder *decoder, struct catalog *catalog)
{
	*decoder = (struct segment_decoder){ .definitions.catalog = catalog };
	TRY_ALLOCATE(decoder->own_block, 1);
	return event_decoder_create(&decoder->own_decoder);
}

void segment_decoder_deinit(struct segment_decoder *decoder)
{
	definition_decoder_deinit(&decoder->definitions);
	decompressor_deinit(&decoder->decompressor);
	event_decoder_destroy(decoder->own_decoder);
	event_block_destroy(decoder->own_block);
	outline_check_deinit(&decoder->check);
}

static struct error *get_payload(struct segment_decoder *decoder, const struct chunk *chunk,
				 struct cursor *payload)
{
	return decompress_payload(&decoder->decompressor, &chunk->header, chunk->stored, payload);
}

struct error *segment_decoder_begin(struct segment_decoder *decoder, const struct chunk *chunk,
				    struct trace_header *header)
{
	struct cursor payload;
	TRY(get_payload(decoder, chunk, &payload));
	TRY(trace_header_decode(payload, decoder->definitions.catalog, header));
	return definition_decoder_begin_segment(&decoder->definitions);
}

struct error *segment_decoder_define(struct segment_decoder *decoder, const struct chunk *chunk)
{
	struct cursor payload;
	TRY(get_payload(decoder, chunk, &payload));
	return definition_decoder_read(&decoder->definitions, payload);
}

struct error *segment_decoder_end(struct segment_decoder *decoder, const struct chunk *chunk,
				  uint32_t *reason)
{
	struct cursor payload;
	struct cursor columns[END_COLUMN_COUNT];
	TRY(get_payload(decoder, chunk, &payload));
	TRY(columns_split(payload, columns, END_COLUMN_COUNT));
	const struct cursor *text = &columns[END_COLUMN_REASON];
	*reason = 0;
	if (!cursor_left(text))
		return NULL;
	return string_table_add(&decoder->definitions.catalog->strings, (const char *)text->at,
				MIN(cursor_left(text), STRING_MAX_LENGTH), reason);
}

static void drop_kinds(struct event_block *block, kind_set kinds)
{
	size_t kept = 0;
	for (size_t index = 0; index < block->count; index++) {
		if (!(kinds & KIND(block->events[index].kind)))
			block->events[kept++] = block->events[index];
	}
	block->count = kept;
}

static struct error *next_block(struct segment_decoder *decoder)
{
	decoder->given = 0;
	decoder->block = decoder->own_block;
	if (decoder->job)
		TRY(decoder_job_take(decoder->job, &decoder->block));
	else
		event_decoder_fill(decoder->own_decoder, decoder->block);
	outline_check_follow(&decoder->check, decoder->block);
	if (decoder->dropped_kinds)
		drop_kinds(decoder->block, decoder->dropped_kinds);
	return NULL;
}

struct error *segment_decoder_begin_events(struct segment_decoder *decoder,
					   const struct scanned_chunk *chunk)
{
	decoder->job = chunk->job;
	decoder->dropped_kinds = chunk->dropped_kinds;
	if (!decoder->job)
		TRY(event_decoder_begin(decoder->own_decoder, &chunk->events));
	if (decoder->checks_outlines)
		TRY(outline_check_begin(&decoder->check, &chunk->events));
	TRY(next_block(decoder));
	decoder->has_events = true;
	return NULL;
}

/* Returns false if an event has an id that the segment has not defined. */
static bool translate(const struct definition_decoder *definitions, struct event *events,
		      size_t count)
{
	const id_list threads = definitions->catalog_ids[TABLE_THREADS];
	const id_list stacks = definitions->catalog_ids[TABLE_STACKS];
	const id_list strings = definitions->catalog_ids[TABLE_STRINGS];
	for (struct event *event = events; event < events + count; event++) {
		if (UNLIKELY(event->thread >= threads.count || event->stack >= stacks.count ||
			     event->label >= strings.count))
			return false;
		event->thread = threads.items[event->thread];
		event->stack = stacks.items[event->stack];
		if (event->label)
			event->label = strings.items[event->label];
	}
	return true;
}

static struct error *give_events(struct segment_decoder *decoder, const struct event **events,
				 size_t *count)
{
	struct event_block *block = decoder->block;
	if (decoder->given == block->count) {
		decoder->has_events = !block->is_last;
		return block->is_last ? TAKE(block->error) : next_block(decoder);
	}
	size_t size = MIN(block->count - decoder->given, BATCH_MAX_EVENTS);
	if (!translate(&decoder->definitions, block->events + decoder->given, size))
		return error_of_malformed_events();
	*events = block->events + decoder->given;
	*count = size;
	decoder->given += size;
	return NULL;
}

struct error *segment_decoder_next(struct segment_decoder *decoder, const struct event **events,
				   size_t *count)
{
	*count = 0;
	struct error *error = give_events(decoder, events, count);
	decoder->has_events &= !error;
	return error;
}
