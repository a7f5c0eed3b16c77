#include "format/event_decoder.h"

#include "format/event_columns.h"

void event_block_destroy(struct event_block *block)
{
	if (!block)
		return;
	error_destroy(block->error);
	free(block->readings);
	free(block);
}

struct error *event_decoder_create(struct event_decoder **decoder)
{
	TRY_ALLOCATE(*decoder, 1);
	return NULL;
}

void event_decoder_destroy(struct event_decoder *decoder)
{
	if (!decoder)
		return;
	decompressor_deinit(&decoder->decompressor);
	vector_deinit(&decoder->addresses);
	vector_deinit(&decoder->classes);
	free(decoder);
}

struct error *error_of_malformed_events(void)
{
	return error_create("a chunk's events are malformed");
}

static size_t events_left(const struct event_decoder *decoder)
{
	return cursor_left(&decoder->columns[COLUMN_OPERATION]);
}

/* No column may run out before the events do, or last longer. */
static struct error *check_columns(struct event_decoder *decoder)
{
	bool more = events_left(decoder);
	for (int column = 0; column < EVENT_COLUMN_COUNT; column++)
		decoder->malformed |= decoder->columns[column].failed ||
				      (!more && cursor_left(&decoder->columns[column]));
	return decoder->malformed ? error_of_malformed_events() : NULL;
}

static struct error *open_columns(struct event_decoder *decoder, struct cursor payload)
{
	TRY(columns_split(payload, decoder->columns, EVENT_COLUMN_COUNT));
	size_t count = cursor_left(&decoder->columns[COLUMN_OPERATION]);
	if (count > CHUNK_MAX_EVENTS)
		return error_create("a chunk has more events than the limit of %d",
				    CHUNK_MAX_EVENTS);
	TRY(VECTOR_RESERVE(&decoder->addresses, count));
	return VECTOR_RESERVE(&decoder->classes, count);
}

static void find_next_mark(struct event_decoder *decoder)
{
	decoder->until_mark = SIZE_MAX;
	if (!cursor_left(&decoder->columns[COLUMN_MARKS]))
		return;
	uint64_t unmarked = cursor_varint(&decoder->columns[COLUMN_MARKS]);
	if (unmarked < events_left(decoder))
		decoder->until_mark = unmarked + 1;
	else
		decoder->malformed = true;
}

struct error *event_decoder_begin(struct event_decoder *decoder, const struct coded_events *coded)
{
	const struct chunk_header *header = coded->header;
	struct cursor payload = coded->bytes;
	if (!coded->is_outline)
		TRY(decompress_payload(&decoder->decompressor, header, coded->bytes, &payload));
	TRY(open_columns(decoder, payload));

	if (events_left(decoder))
		event_model_reset(&decoder->model, header->from_time / coded->resolution);
	decoder->resolution = coded->resolution;
	decoder->last_tick = header->to_time / coded->resolution;
	decoder->checkpoint = header->kind == CHUNK_CHECKPOINT;
	decoder->malformed = false;
	find_next_mark(decoder);
	return check_columns(decoder);
}

static ALWAYS_INLINE uint64_t get_time(struct event_decoder *decoder)
{
	struct event_model *model = &decoder->model;
	model->time += get_at_most(decoder, COLUMN_TIME, decoder->last_tick - model->time);
	return model->time * decoder->resolution;
}

/* The blocks of a checkpoint come in any order. */
static uint64_t get_block_time(struct event_decoder *decoder)
{
	uint64_t ticks = get_difference(decoder, COLUMN_TIME, &decoder->model.time);
	decoder->malformed |= ticks > decoder->last_tick;
	return ticks * decoder->resolution;
}

static ALWAYS_INLINE void get_allocation(struct event_decoder *restrict decoder,
					 struct event *restrict event, enum event_kind kind)
{
	struct event_model *model = &decoder->model;
	uint32_t stack = event->stack = get_stack(decoder);
	event->heap_call = model->calls[stack % SIZE_SLOTS];
	uint64_t *size = &model->sizes[stack % SIZE_SLOTS];
	uint64_t code = get(decoder, COLUMN_SIZE);
	if (code)
		*size = code == *size ? 0 : code;
	event->block.size = *size;

	unsigned class = size_class(*size);
	code = get_at_most(decoder, COLUMN_REUSE, 2 * RECENT_DEPTH);
	if (code) {
		unsigned list =
			recent_list(model, code > RECENT_DEPTH ? UNKNOWN_SIZE_CLASS : class);
		unsigned rank = (code - 1) % RECENT_DEPTH;
		if (rank < model->recent[list].count)
			event->block.address = recent_remove(model, list, rank);
		else
			decoder->malformed = true;
	} else {
		event->block.address = get_difference(decoder, COLUMN_NEW_ADDRESS,
						      &model->new_address[event_kinds[kind].space]);
	}

	decoder->addresses.items[model->allocations] = event->block.address;
	decoder->classes.items[model->allocations++] = class;
	if (kind == EVENT_SLAB_ALLOC)
		event->label = get_id(decoder, COLUMN_LABEL);
}

static ALWAYS_INLINE void get_free(struct event_decoder *restrict decoder,
				   struct event *restrict event, enum event_kind kind)
{
	struct event_model *model = &decoder->model;
	unsigned class = UNKNOWN_SIZE_CLASS;
	uint64_t code = get(decoder, COLUMN_FREED);
	if (code) {
		uint64_t number = model->allocations - code;
		if (code > FREED_NEAR) {
			number = model->far_freed + unzigzag(code - FREED_NEAR - 1);
			model->far_freed = number;
		}
		if (number >= model->allocations) {
			decoder->malformed = true;
			return;
		}
		event->block.address = decoder->addresses.items[number];
		class = decoder->classes.items[number];
	} else {
		event->block.address = get_difference(decoder, COLUMN_OLD_ADDRESS,
						      &model->old_address[event_kinds[kind].space]);
	}
	recent_push(model, recent_list(model, class), event->block.address);
	if (event_kinds[kind].traits & HAS_SIZE)
		event->block.size = get(decoder, COLUMN_DETAILS);
}

static NEVER_INLINE void get_mark(struct event_decoder *decoder, struct event *event)
{
	uint64_t code = get(decoder, COLUMN_MARKS);
	enum link_code link = code % LINK_LIMIT;
	event->heap_call = code / LINK_LIMIT < HEAP_CALL_COUNT ? code / LINK_LIMIT : BY_UNKNOWN;
	if (event_allocates(event)) {
		event_model_learn_call(&decoder->model, event->stack, event->heap_call);
		if (link == LINK_RELEASED)
			event->block.replaces = *released_address(&decoder->model);
		else if (link == LINK_DISTANCE)
			event->block.replaces =
				event->block.address + unzigzag(get(decoder, COLUMN_MARKS));
		decoder->malformed |= link > LINK_DISTANCE;
	} else {
		*released_address(&decoder->model) = event->block.address;
		decoder->malformed |= link != LINK_NONE || !event_is_memory(event);
	}
	find_next_mark(decoder);
}

static ALWAYS_INLINE void begin_event(const struct event_decoder *decoder, struct event *event,
				      uint64_t time, enum event_kind kind)
{
	memset(event, 0, sizeof(*event));
	event->time = time;
	event->kind = kind;
	event->thread = decoder->model.thread;
}

static NEVER_INLINE void get_any_event(struct event_decoder *decoder, struct event *event,
				       uint8_t operation)
{
	if (operation & OPERATION_NEW_THREAD)
		decoder->model.thread = get_id(decoder, COLUMN_THREAD);
	enum event_kind kind = operation & OPERATION_KIND_MASK;
	begin_event(decoder, event,
		    decoder->checkpoint ? get_block_time(decoder) : get_time(decoder), kind);
	event->flags = operation >> OPERATION_FLAGS_SHIFT & OPERATION_FLAGS_MASK;

	if (event_allocates(event))
		get_allocation(decoder, event, kind);
	else if (decoder->checkpoint)
		decoder->malformed |= kind < EVENT_KIND_COUNT;
	else if (event_is_memory(event))
		get_free(decoder, event, kind);
	else
		get_other_event(decoder, event);
}

/* Decodes up to the next mark, so that the events without one pay nothing for it. */
static struct event *get_run(struct event_decoder *decoder, struct event *next, size_t room)
{
	size_t count = MIN(MIN(room, decoder->until_mark), events_left(decoder));
	struct cursor operations = cursor_slice(&decoder->columns[COLUMN_OPERATION], count);
	struct event *event = next;
	decoder->until_mark -= count;
	/* A plain allocation or free of the heap, by the same thread, gets code of its own. */
	uint8_t unplain = decoder->checkpoint ? UINT8_MAX : 0;
	for (; operations.at < operations.end; operations.at++) {
		event = next++;
		if ((*operations.at | unplain) == EVENT_ALLOC) {
			begin_event(decoder, event, get_time(decoder), EVENT_ALLOC);
			get_allocation(decoder, event, EVENT_ALLOC);
		} else if ((*operations.at | unplain) == EVENT_FREE) {
			begin_event(decoder, event, get_time(decoder), EVENT_FREE);
			get_free(decoder, event, EVENT_FREE);
		} else {
			get_any_event(decoder, event, *operations.at);
			/* Kinds from a later version keep their fields in columns of their own. */
			next -= event->kind >= EVENT_KIND_COUNT;
		}
	}
	if (!decoder->until_mark)
		get_mark(decoder, event);
	return next;
}

static struct error *add_batch(struct event_decoder *decoder, struct event_block *block)
{
	struct event *first = block->events + block->count;
	struct event *next = first;
	while (next < first + BATCH_MAX_EVENTS && events_left(decoder))
		next = get_run(decoder, next, first + BATCH_MAX_EVENTS - next);

	for (struct event *live = first;
	     decoder->checkpoint && live < next && cursor_left(&decoder->columns[COLUMN_REPLACED]);
	     live++)
		live->flags |= get_at_most(decoder, COLUMN_REPLACED, 1) ? EVENT_REPLACED : 0;

	TRY(TAKE(block->error));
	TRY(check_columns(decoder));
	block->count += next - first;
	return NULL;
}

void event_decoder_fill(struct event_decoder *decoder, struct event_block *block)
{
	error_destroy(TAKE(block->error));
	decoder->block = block;
	block->count = 0;
	while (!block->error && block->count < BLOCK_EVENTS && events_left(decoder))
		block->error = add_batch(decoder, block);
	block->is_last = block->error || !events_left(decoder);
}
