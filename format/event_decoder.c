#include "format/event_decoder.h"

#include <endian.h>

#include "common/vector.h"
#include "format/columns.h"
#include "format/decompressor.h"
#include "format/event_model.h"

struct event_decoder {
	struct decompressor decompressor;
	uint64_t resolution;
	uint64_t last_tick; /* the chunk's end, in units of the resolution */
	bool checkpoint;
	bool malformed;
	size_t until_mark; /* how many events are left up to and including the next with a mark */
	struct event_block *block; /* that is being filled */
	struct cursor columns[EVENT_COLUMN_COUNT];
	struct event_model model;
	/* The address and size class of each allocation in the chunk so far, in order. */
	VECTOR(uint64_t) addresses;
	VECTOR(uint8_t) classes;
};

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

static NEVER_INLINE uint64_t get_longest(struct cursor *cursor)
{
	return cursor_varint(cursor);
}

/* The distances between addresses vary in length, so a loop over their bytes would mispredict. */
static ALWAYS_INLINE uint64_t get_long(struct event_decoder *decoder, enum event_column column)
{
	struct cursor *cursor = &decoder->columns[column];
	uint32_t word = UINT32_MAX;
	if (cursor_left(cursor) >= sizeof(word))
		memcpy(&word, cursor->at, sizeof(word));
	word = le32toh(word);
	uint32_t ends = ~word & 0x80808080;
	if (UNLIKELY(!ends))
		return get_longest(cursor);
	cursor->at += __builtin_ctz(ends) / 8 + 1;
	word &= ends ^ (ends - 1);
	word = (word & 0x007f007f) | (word & 0x7f007f00) >> 1;
	return (word & 0x3fff) | (word & 0x3fff0000) >> 2;
}

static ALWAYS_INLINE uint64_t get(struct event_decoder *decoder, enum event_column column)
{
	struct cursor *cursor = &decoder->columns[column];
	if (LIKELY(cursor->at < cursor->end && *cursor->at < 0x80))
		return *cursor->at++;
	return get_long(decoder, column);
}

static ALWAYS_INLINE uint64_t get_at_most(struct event_decoder *decoder, enum event_column column,
					  uint64_t most)
{
	uint64_t value = get(decoder, column);
	if (LIKELY(value <= most))
		return value;
	decoder->malformed = true;
	return most;
}

static ALWAYS_INLINE uint64_t get_difference(struct event_decoder *decoder,
					     enum event_column column, uint64_t *previous)
{
	return *previous += unzigzag(get_long(decoder, column));
}

static ALWAYS_INLINE uint32_t get_id(struct event_decoder *decoder, enum event_column column)
{
	return get_at_most(decoder, column, UINT32_MAX);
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

static ALWAYS_INLINE uint32_t get_stack(struct event_decoder *decoder)
{
	uint64_t code = get(decoder, COLUMN_STACK);
	uint64_t id = code / 2;
	if (code % 2) {
		id += decoder->model.highest_stack + 1ULL;
		decoder->model.highest_stack = id;
	}
	if (UNLIKELY(id > UINT32_MAX))
		decoder->malformed = true;
	return id;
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

static void get_counters(struct event_decoder *decoder, struct event *event)
{
	struct event_block *block = decoder->block;
	block->readings = block->readings ?: malloc(BLOCK_EVENTS * sizeof(*block->readings));
	if (!block->readings) {
		block->error = block->error ?: error_no_memory();
		return;
	}
	struct counter_reading *readings = block->readings[event - block->events];
	event->counters.readings = readings;
	event->counters.phase = get_at_most(decoder, COLUMN_DETAILS, COUNTER_PHASE_COUNT - 1);
	event->counters.call = get_at_most(decoder, COLUMN_DETAILS, UINT32_MAX);
	event->counters.present = get_at_most(decoder, COLUMN_DETAILS, UINT16_MAX);
	event->label = get_id(decoder, COLUMN_LABEL);
	for (int index = 0; index < COUNTERS_MAX; index++) {
		readings[index] = (struct counter_reading){ 0 };
		if (!(event->counters.present >> index & 1))
			continue;
		struct counter_reading *previous = &decoder->model.readings[index];
		get_difference(decoder, COLUMN_READINGS, &previous->value);
		previous->running -= previous->enabled;
		previous->running += get_difference(decoder, COLUMN_READINGS, &previous->enabled);
		get_difference(decoder, COLUMN_READINGS, &previous->running);
		readings[index] = *previous;
	}
}

static void get_rss(struct event_decoder *decoder, struct event *event)
{
	event->rss.bytes = get(decoder, COLUMN_DETAILS);
	if (!cursor_left(&decoder->columns[COLUMN_RSS_PARTS]))
		return;
	uint64_t code = get_at_most(decoder, COLUMN_RSS_PARTS, event->rss.bytes);
	event->rss.anonymous = code ? event->rss.bytes - code + 1 : 0;
	event->rss.writable = get(decoder, COLUMN_RSS_PARTS);
}

static void get_region(struct event_decoder *decoder, struct event *event)
{
	uint64_t kind = get(decoder, COLUMN_REGIONS);
	event->region_kind = MIN(kind, REGION_OTHER);
	event->region.address = get(decoder, COLUMN_REGIONS);
	event->region.size = get(decoder, COLUMN_REGIONS);
	uint32_t resident = get_at_most(decoder, COLUMN_REGIONS, UINT32_MAX);
	event->region.resident_kib = resident;
	event->region.proportional_kib = resident - get_at_most(decoder, COLUMN_REGIONS, resident);
}

static void get_scan(struct event_decoder *decoder, struct event *event)
{
	event->scan_record = get_at_most(decoder, COLUMN_SCANS, UINT8_MAX);
	event->scan_variant = get_at_most(decoder, COLUMN_SCANS, UINT8_MAX);
	for (size_t index = 0; index < ARRAY_LENGTH(event->scan.numbers); index++)
		event->scan.numbers[index] = get(decoder, COLUMN_SCANS);
	event->stack = get_id(decoder, COLUMN_SCANS);
	event->label = get_id(decoder, COLUMN_SCANS);
	if (event->scan_record == SCAN_RUN) {
		event->scan.run.address += decoder->model.run_end;
		decoder->model.run_end = event->scan.run.address + event->scan.run.size;
	}
}

static void get_wait(struct event_decoder *decoder, struct event *event)
{
	uint64_t state = get(decoder, COLUMN_WAITS);
	event->wait_state = state < WAIT_STATE_COUNT ? state : WAIT_SLEEPING;
	event->wait_marks = get(decoder, COLUMN_WAITS) & WAIT_ALL_MARKS;
	event->stack = get_id(decoder, COLUMN_WAITS);
	event->wait.weight = get(decoder, COLUMN_WAITS);
	uint64_t now = decoder->model.time;
	uint64_t end = now - get_at_most(decoder, COLUMN_WAIT_TIMES, now);
	uint64_t length = get_at_most(decoder, COLUMN_WAIT_TIMES, end);
	event->wait.from = (end - length) * decoder->resolution;
	event->wait.length = length * decoder->resolution;
}

static void get_other(struct event_decoder *decoder, struct event *event)
{
	switch (event->kind) {
	case EVENT_CPU_SAMPLE:
		event->sample.period = get(decoder, COLUMN_PERIOD);
		event->sample.cpu = get_at_most(decoder, COLUMN_CPU, UINT32_MAX);
		event->stack = get_stack(decoder);
		break;
	case EVENT_COUNTERS:
		get_counters(decoder, event);
		break;
	case EVENT_RSS:
		get_rss(decoder, event);
		break;
	case EVENT_REGION:
		get_region(decoder, event);
		break;
	case EVENT_SCAN:
		get_scan(decoder, event);
		break;
	case EVENT_WAIT:
	case EVENT_WAITING:
		get_wait(decoder, event);
		break;
	case EVENT_EXIT: {
		uint64_t code = get_at_most(decoder, COLUMN_DETAILS, UINT32_MAX + 1ULL);
		event->exit.known = code;
		event->exit.status = code ? code - 1 : 0;
		break;
	}
	case EVENT_LOSS:
	case EVENT_GAP:
	case EVENT_NOTE:
		event->sources = get_at_most(decoder, COLUMN_DETAILS, UINT16_MAX);
		event->span.from = get_at_most(decoder, COLUMN_DETAILS, decoder->model.time) *
				   decoder->resolution;
		event->span.count = get(decoder, COLUMN_DETAILS);
		event->label = get_id(decoder, COLUMN_LABEL);
		break;
	default:
		break;
	}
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
		get_other(decoder, event);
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
