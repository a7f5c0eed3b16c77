#include "format/event_decoder.h"

#include "format/columns.h"
#include "format/event_model.h"

struct event_decoder {
	const struct definition_decoder *definitions;
	uint64_t resolution;
	uint64_t last_tick; /* the chunk's end, in units of the resolution */
	bool checkpoint;
	bool malformed;
	uint32_t thread; /* the model's thread, as a catalog id */
	size_t until_mark; /* how many events are left up to and including the next with a mark */
	struct cursor columns[EVENT_COLUMN_COUNT];
	struct event_model model;
	struct event events[BATCH_MAX_EVENTS];
	struct counter_reading readings[BATCH_MAX_EVENTS][COUNTERS_MAX];
	/* The address and size class of each allocation in the chunk so far, in order. */
	VECTOR(uint64_t) addresses;
	VECTOR(uint8_t) classes;
};

struct error *event_decoder_create(const struct definition_decoder *definitions,
				   struct event_decoder **decoder)
{
	TRY_ALLOCATE(*decoder, 1);
	(*decoder)->definitions = definitions;
	return NULL;
}

void event_decoder_destroy(struct event_decoder *decoder)
{
	if (!decoder)
		return;
	vector_deinit(&decoder->addresses);
	vector_deinit(&decoder->classes);
	free(decoder);
}

static struct error *abandon_chunk(struct event_decoder *decoder, struct error *error)
{
	cursor_fail(&decoder->columns[COLUMN_OPERATION]);
	return error;
}

/* No column may run out before the events do, or last longer. */
static struct error *check_columns(struct event_decoder *decoder)
{
	bool more = event_decoder_left(decoder);
	for (int column = 0; column < EVENT_COLUMN_COUNT; column++)
		decoder->malformed |= decoder->columns[column].failed ||
				      (!more && cursor_left(&decoder->columns[column]));
	return decoder->malformed
		       ? abandon_chunk(decoder, error_create("a chunk's events are malformed"))
		       : NULL;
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
	if (unmarked < event_decoder_left(decoder))
		decoder->until_mark = unmarked + 1;
	else
		decoder->malformed = true;
}

struct error *event_decoder_begin(struct event_decoder *decoder, const struct chunk_header *header,
				  struct cursor payload, uint64_t resolution)
{
	struct error *error = open_columns(decoder, payload);
	if (error)
		return abandon_chunk(decoder, error);

	event_model_reset(&decoder->model, header->from_time / resolution);
	decoder->resolution = resolution;
	decoder->last_tick = header->to_time / resolution;
	decoder->checkpoint = header->kind == CHUNK_CHECKPOINT;
	decoder->malformed = false;
	decoder->thread = 0;
	find_next_mark(decoder);
	return check_columns(decoder);
}

size_t event_decoder_left(const struct event_decoder *decoder)
{
	return cursor_left(&decoder->columns[COLUMN_OPERATION]);
}

static inline uint64_t get(struct event_decoder *decoder, enum event_column column)
{
	return cursor_varint(&decoder->columns[column]);
}

static inline uint64_t get_at_most(struct event_decoder *decoder, enum event_column column,
				   uint64_t most)
{
	uint64_t value = get(decoder, column);
	decoder->malformed |= value > most;
	return MIN(value, most);
}

static inline uint64_t get_difference(struct event_decoder *decoder, enum event_column column,
				      uint64_t *previous)
{
	return *previous += unzigzag(get(decoder, column));
}

static inline uint32_t translate(struct event_decoder *decoder, enum catalog_table table,
				 uint64_t local_id)
{
	uint32_t id = 0;
	decoder->malformed |=
		!definition_decoder_translate(decoder->definitions, table, local_id, &id);
	return id;
}

static inline uint64_t get_time(struct event_decoder *decoder)
{
	struct event_model *model = &decoder->model;
	if (decoder->checkpoint)
		decoder->malformed |=
			get_difference(decoder, COLUMN_TIME, &model->time) > decoder->last_tick;
	else
		model->time += get_at_most(decoder, COLUMN_TIME, decoder->last_tick - model->time);
	return model->time * decoder->resolution;
}

/* Sets the event's stack and returns its local id. */
static inline uint32_t get_stack(struct event_decoder *decoder, struct event *event)
{
	uint64_t code = get(decoder, COLUMN_STACK);
	uint64_t id = code / 2;
	if (code % 2) {
		id += decoder->model.highest_stack + 1ULL;
		decoder->model.highest_stack = id;
	}
	event->stack = translate(decoder, TABLE_STACKS, id);
	return id;
}

static uint32_t get_label(struct event_decoder *decoder)
{
	return translate(decoder, TABLE_STRINGS, get(decoder, COLUMN_LABEL));
}

/* Returns the local id of its stack. */
static inline uint32_t get_allocation(struct event_decoder *decoder, struct event *event)
{
	struct event_model *model = &decoder->model;
	uint32_t stack = get_stack(decoder, event);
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
						      &model->new_address[event_space(event)]);
	}

	decoder->addresses.items[model->allocations] = event->block.address;
	decoder->classes.items[model->allocations++] = class;
	if (event->kind == EVENT_SLAB_ALLOC)
		event->label = get_label(decoder);
	return stack;
}

static inline void get_free(struct event_decoder *decoder, struct event *event)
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
						      &model->old_address[event_space(event)]);
	}
	recent_push(model, recent_list(model, class), event->block.address);
	if (event_has(event, HAS_SIZE))
		event->block.size = get(decoder, COLUMN_DETAILS);
}

static void get_counters(struct event_decoder *decoder, struct event *event)
{
	struct counter_reading *readings = decoder->readings[event - decoder->events];
	event->counters.readings = readings;
	event->counters.phase = get_at_most(decoder, COLUMN_DETAILS, COUNTER_PHASE_COUNT - 1);
	event->counters.call = get_at_most(decoder, COLUMN_DETAILS, UINT32_MAX);
	event->counters.present = get_at_most(decoder, COLUMN_DETAILS, UINT16_MAX);
	event->label = get_label(decoder);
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
	event->stack = translate(decoder, TABLE_STACKS, get(decoder, COLUMN_SCANS));
	event->label = translate(decoder, TABLE_STRINGS, get(decoder, COLUMN_SCANS));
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
	event->stack = translate(decoder, TABLE_STACKS, get(decoder, COLUMN_WAITS));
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
		get_stack(decoder, event);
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
		event->label = get_label(decoder);
		break;
	default:
		break;
	}
}

static NEVER_INLINE void get_mark(struct event_decoder *decoder, struct event *event,
				  uint32_t stack)
{
	uint64_t code = get(decoder, COLUMN_MARKS);
	enum link_code link = code % LINK_LIMIT;
	event->heap_call = code / LINK_LIMIT < HEAP_CALL_COUNT ? code / LINK_LIMIT : BY_UNKNOWN;
	if (event_allocates(event)) {
		event_model_learn_call(&decoder->model, stack, event->heap_call);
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

/* For an allocation, it sets *stack to the local id of the stack. */
static inline void get_event(struct event_decoder *decoder, struct event *event, uint32_t *stack)
{
	uint8_t operation = cursor_byte(&decoder->columns[COLUMN_OPERATION]);
	if (operation & OPERATION_NEW_THREAD) {
		uint64_t thread = get(decoder, COLUMN_THREAD);
		decoder->model.thread = thread;
		decoder->thread = translate(decoder, TABLE_THREADS, thread);
	}
	*event = (struct event){
		.time = get_time(decoder),
		.kind = operation & OPERATION_KIND_MASK,
		.flags = operation >> OPERATION_FLAGS_SHIFT & OPERATION_FLAGS_MASK,
		.thread = decoder->thread,
	};

	unsigned traits = event_kinds[operation & OPERATION_KIND_MASK].traits;
	if (traits & ALLOCATES)
		*stack = get_allocation(decoder, event);
	else if (decoder->checkpoint)
		decoder->malformed |= event->kind < EVENT_KIND_COUNT;
	else if (traits & IS_MEMORY)
		get_free(decoder, event);
	else
		get_other(decoder, event);
}

/* Decodes up to the next mark, so that the events without one pay nothing for it. */
static struct event *get_run(struct event_decoder *decoder, struct event *next)
{
	size_t room = decoder->events + BATCH_MAX_EVENTS - next;
	size_t count = MIN(MIN(room, decoder->until_mark), event_decoder_left(decoder));
	struct event *event;
	uint32_t stack = 0;
	decoder->until_mark -= count;
	do {
		event = next;
		get_event(decoder, event, &stack);
		/* Kinds from a later version keep their fields in columns of their own. */
		next += event->kind < EVENT_KIND_COUNT;
	} while (--count);
	if (!decoder->until_mark)
		get_mark(decoder, event, stack);
	return next;
}

struct error *event_decoder_next(struct event_decoder *decoder, const struct event **events,
				 size_t *count)
{
	struct event *next = decoder->events;
	while (next < decoder->events + BATCH_MAX_EVENTS && event_decoder_left(decoder))
		next = get_run(decoder, next);
	size_t decoded = next - decoder->events;

	for (size_t block = 0; decoder->checkpoint && block < decoded &&
			       cursor_left(&decoder->columns[COLUMN_REPLACED]);
	     block++)
		decoder->events[block].flags |=
			get_at_most(decoder, COLUMN_REPLACED, 1) ? EVENT_REPLACED : 0;

	TRY(check_columns(decoder));
	*events = decoder->events;
	*count = decoded;
	return NULL;
}
