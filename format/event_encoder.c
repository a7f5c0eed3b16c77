#include "format/event_encoder.h"

#include "common/hash.h"
#include "format/chunk.h"
#include "format/columns.h"
#include "format/event_model.h"
#include "format/outline.h"

enum {
	/* A collision in `lookup` loses an allocation, which only makes its free's code longer. */
	LOOKUP_SIZE = 1 << 20,
	/* The chunk's size is checked once a run, so FULL_SIZE lies far below the limit. */
	RUN_LENGTH = 1024,
	FULL_SIZE = 8 << 20,
	/* An outline would add more to a smaller chunk's size than it takes from its time. */
	OUTLINED_LEAST_EVENTS = 512,
};

struct event_encoder {
	struct definition_encoder *definitions;
	uint64_t resolution;
	bool checkpoint;
	uint64_t start_time;
	uint64_t next_tick; /* in nanoseconds: when the model's time is due to advance */
	size_t marked_count; /* of the events up to and including the last with a mark */
	struct buffer columns[EVENT_COLUMN_COUNT];
	struct outline_draft draft;
	struct event_model model;
	/* The address and size class of each allocation in the chunk so far, in order. */
	uint64_t addresses[CHUNK_MAX_EVENTS];
	uint8_t classes[CHUNK_MAX_EVENTS];
	/*
	 * Maps a hash of an address to an index into `addresses`. It is never cleared, so each hit
	 * is checked.
	 */
	uint32_t lookup[LOOKUP_SIZE];
};

struct error *event_encoder_create(struct definition_encoder *definitions, uint64_t resolution,
				   struct event_encoder **encoder)
{
	TRY_ALLOCATE(*encoder, 1);
	(*encoder)->definitions = definitions;
	(*encoder)->resolution = resolution;
	return NULL;
}

void event_encoder_destroy(struct event_encoder *encoder)
{
	if (!encoder)
		return;
	for (int column = 0; column < EVENT_COLUMN_COUNT; column++)
		buffer_deinit(&encoder->columns[column]);
	outline_draft_deinit(&encoder->draft);
	free(encoder);
}

void event_encoder_begin(struct event_encoder *encoder, uint64_t time, bool checkpoint)
{
	event_model_reset(&encoder->model, time / encoder->resolution);
	encoder->checkpoint = checkpoint;
	encoder->start_time = time;
	encoder->next_tick = 0;
	encoder->marked_count = 0;
	outline_draft_clear(&encoder->draft);
}

static inline void put(struct event_encoder *encoder, enum event_column column, uint64_t value)
{
	buffer_put_varint(&encoder->columns[column], value);
}

static inline void put_difference(struct event_encoder *encoder, enum event_column column,
				  uint64_t *previous, uint64_t value)
{
	put(encoder, column, zigzag(value - *previous));
	*previous = value;
}

static inline void put_time(struct event_encoder *encoder, uint64_t time)
{
	struct event_model *model = &encoder->model;
	if (encoder->checkpoint) {
		put_difference(encoder, COLUMN_TIME, &model->time,
			       MIN(time, encoder->start_time) / encoder->resolution);
	} else if (time < encoder->next_tick) {
		put(encoder, COLUMN_TIME, 0); /* spares most events a division */
	} else {
		uint64_t ticks = MAX(time / encoder->resolution, model->time);
		put(encoder, COLUMN_TIME, ticks - model->time);
		model->time = ticks;
		encoder->next_tick = (ticks + 1) * encoder->resolution;
	}
}

/* A stack that was just defined is coded as a small step above those seen before. */
static inline struct error *put_stack(struct event_encoder *encoder, uint32_t stack, uint32_t *id)
{
	struct event_model *model = &encoder->model;
	TRY(definition_encoder_use(encoder->definitions, TABLE_STACKS, stack, id));
	if (*id <= model->highest_stack) {
		put(encoder, COLUMN_STACK, (uint64_t)*id * 2);
	} else {
		put(encoder, COLUMN_STACK, (uint64_t)(*id - model->highest_stack) * 2 - 1);
		model->highest_stack = *id;
	}
	return NULL;
}

static struct error *put_label(struct event_encoder *encoder, uint32_t label)
{
	uint32_t id;
	TRY(definition_encoder_use(encoder->definitions, TABLE_STRINGS, label, &id));
	put(encoder, COLUMN_LABEL, id);
	return NULL;
}

/* Within 16 MiB, blocks get slots in their own order, which saves cache misses and collisions. */
static inline uint32_t *lookup_slot(struct event_encoder *encoder, uint64_t address)
{
	return &encoder->lookup[((address >> 4) + hash_integer(address >> 24)) % LOOKUP_SIZE];
}

/* Removes the address from a list of recent frees. Returns its rank plus one, or 0. */
static inline unsigned take_recent(struct event_model *model, unsigned class, uint64_t address)
{
	unsigned list = recent_list(model, class);
	for (unsigned rank = 0; rank < model->recent[list].count; rank++) {
		if (*recent_at(model, list, rank) == address) {
			recent_remove(model, list, rank);
			return rank + 1;
		}
	}
	return 0;
}

/* Marks the event whose operation was written last. */
static void put_mark(struct event_encoder *encoder, uint8_t call, enum link_code link)
{
	put(encoder, COLUMN_MARKS, event_encoder_count(encoder) - encoder->marked_count - 1);
	put(encoder, COLUMN_MARKS, call * LINK_LIMIT + link);
	encoder->marked_count = event_encoder_count(encoder);
}

static void mark_allocation(struct event_encoder *encoder, const struct event *event,
			    uint32_t stack)
{
	uint64_t replaces = event->block.replaces;
	event_model_learn_call(&encoder->model, stack, event->heap_call);
	if (!replaces || replaces == *released_address(&encoder->model)) {
		put_mark(encoder, event->heap_call, replaces ? LINK_RELEASED : LINK_NONE);
		return;
	}
	put_mark(encoder, event->heap_call, LINK_DISTANCE);
	put(encoder, COLUMN_MARKS, zigzag(replaces - event->block.address));
}

static inline struct error *put_allocation(struct event_encoder *encoder, const struct event *event)
{
	struct event_model *model = &encoder->model;
	uint64_t address = event->block.address;
	uint64_t size = event->block.size;

	uint32_t stack;
	TRY(put_stack(encoder, event->stack, &stack));
	/* 0 stands for the predicted size, which leaves the code of that size free to mean 0. */
	uint64_t *predicted = &model->sizes[stack % SIZE_SLOTS];
	put(encoder, COLUMN_SIZE, size == *predicted ? 0 : size ? size : *predicted);
	*predicted = size;
	if (UNLIKELY(event->heap_call != model->calls[stack % SIZE_SLOTS] || event->block.replaces))
		mark_allocation(encoder, event, stack);

	unsigned class = size_class(size);
	unsigned code = take_recent(model, class, address);
	if (!code && (code = take_recent(model, UNKNOWN_SIZE_CLASS, address)))
		code += RECENT_DEPTH;
	put(encoder, COLUMN_REUSE, code);
	if (!code)
		put_difference(encoder, COLUMN_NEW_ADDRESS, &model->new_address[event_space(event)],
			       address);

	*lookup_slot(encoder, address) = model->allocations;
	encoder->addresses[model->allocations] = address;
	encoder->classes[model->allocations++] = class;
	return event->kind == EVENT_SLAB_ALLOC ? put_label(encoder, event->label) : NULL;
}

static inline void put_free(struct event_encoder *encoder, const struct event *event)
{
	struct event_model *model = &encoder->model;
	uint64_t address = event->block.address;
	uint32_t number = *lookup_slot(encoder, address);
	unsigned class = UNKNOWN_SIZE_CLASS;

	if (number >= model->allocations || encoder->addresses[number] != address) {
		put(encoder, COLUMN_FREED, 0);
		put_difference(encoder, COLUMN_OLD_ADDRESS, &model->old_address[event_space(event)],
			       address);
	} else if (model->allocations - number <= FREED_NEAR) {
		class = encoder->classes[number];
		put(encoder, COLUMN_FREED, model->allocations - number);
	} else {
		class = encoder->classes[number];
		put(encoder, COLUMN_FREED,
		    FREED_NEAR + 1 + zigzag((uint64_t)number - model->far_freed));
		model->far_freed = number;
	}
	recent_push(model, recent_list(model, class), address);
	if (event_has(event, HAS_SIZE))
		put(encoder, COLUMN_DETAILS, event->block.size);
	if (UNLIKELY(event->heap_call)) {
		put_mark(encoder, event->heap_call, LINK_NONE);
		*released_address(model) = address;
	}
}

/* What is not anonymous seldom changes, so it compresses better than what is. */
static void put_rss(struct event_encoder *encoder, const struct event *event)
{
	uint64_t anonymous = MIN(event->rss.anonymous, event->rss.bytes);
	put(encoder, COLUMN_DETAILS, event->rss.bytes);
	put(encoder, COLUMN_RSS_PARTS, anonymous ? event->rss.bytes - anonymous + 1 : 0);
	put(encoder, COLUMN_RSS_PARTS, event->rss.writable);
}

static void put_region(struct event_encoder *encoder, const struct event *event)
{
	put(encoder, COLUMN_REGIONS, event->region_kind);
	put(encoder, COLUMN_REGIONS, event->region.address);
	put(encoder, COLUMN_REGIONS, event->region.size);
	put(encoder, COLUMN_REGIONS, event->region.resident_kib);
	/* Most regions share nothing, so this difference is usually 0. */
	put(encoder, COLUMN_REGIONS,
	    event->region.resident_kib -
		    MIN(event->region.proportional_kib, event->region.resident_kib));
}

static struct error *put_scan(struct event_encoder *encoder, const struct event *event)
{
	uint32_t stack;
	uint32_t label;
	TRY(definition_encoder_use(encoder->definitions, TABLE_STACKS, event->stack, &stack));
	TRY(definition_encoder_use(encoder->definitions, TABLE_STRINGS, event->label, &label));
	uint64_t first = event->scan.numbers[0];
	if (event->scan_record == SCAN_RUN) {
		first -= encoder->model.run_end;
		encoder->model.run_end = event->scan.run.address + event->scan.run.size;
	}
	const uint64_t fields[] = { event->scan_record,
				    event->scan_variant,
				    first,
				    event->scan.numbers[1],
				    event->scan.numbers[2],
				    stack,
				    label };
	for (size_t index = 0; index < ARRAY_LENGTH(fields); index++)
		put(encoder, COLUMN_SCANS, fields[index]);
	return NULL;
}

/* Both ends are rounded down as times are, which keeps the sum of many lengths unbiased. */
static struct error *put_wait(struct event_encoder *encoder, const struct event *event)
{
	uint32_t stack;
	TRY(definition_encoder_use(encoder->definitions, TABLE_STACKS, event->stack, &stack));
	uint64_t end = MIN(wait_end(event) / encoder->resolution, encoder->model.time);
	uint64_t from = MIN(event->wait.from / encoder->resolution, end);
	put(encoder, COLUMN_WAITS, event->wait_state);
	put(encoder, COLUMN_WAITS, event->wait_marks);
	put(encoder, COLUMN_WAITS, stack);
	put(encoder, COLUMN_WAITS, event->wait.weight);
	put(encoder, COLUMN_WAIT_TIMES, encoder->model.time - end);
	put(encoder, COLUMN_WAIT_TIMES, end - from);
	return NULL;
}

static struct error *put_counters(struct event_encoder *encoder, const struct event *event)
{
	if (event->counters.phase >= COUNTER_PHASE_COUNT)
		return error_create("cannot write a counter snapshot of phase %u",
				    event->counters.phase);
	put(encoder, COLUMN_DETAILS, event->counters.phase);
	put(encoder, COLUMN_DETAILS, event->counters.call);
	put(encoder, COLUMN_DETAILS, event->counters.present);
	for (int index = 0; index < COUNTERS_MAX; index++) {
		if (!(event->counters.present >> index & 1))
			continue;
		const struct counter_reading *reading = &event->counters.readings[index];
		struct counter_reading *previous = &encoder->model.readings[index];
		/* Unless counters are multiplexed, `running` advances exactly as `enabled` does. */
		previous->running += reading->enabled - previous->enabled;
		put_difference(encoder, COLUMN_READINGS, &previous->value, reading->value);
		put_difference(encoder, COLUMN_READINGS, &previous->enabled, reading->enabled);
		put_difference(encoder, COLUMN_READINGS, &previous->running, reading->running);
	}
	return put_label(encoder, event->label);
}

static struct error *put_other(struct event_encoder *encoder, const struct event *event)
{
	TRY(outline_draft_add(&encoder->draft, event, event_encoder_time(encoder)));
	uint32_t stack;
	switch (event->kind) {
	case EVENT_CPU_SAMPLE:
		put(encoder, COLUMN_PERIOD, event->sample.period);
		put(encoder, COLUMN_CPU, event->sample.cpu);
		return put_stack(encoder, event->stack, &stack);
	case EVENT_COUNTERS:
		return put_counters(encoder, event);
	case EVENT_RSS:
		put_rss(encoder, event);
		return NULL;
	case EVENT_REGION:
		put_region(encoder, event);
		return NULL;
	case EVENT_SCAN:
		return put_scan(encoder, event);
	case EVENT_WAIT:
	case EVENT_WAITING:
		return put_wait(encoder, event);
	case EVENT_EXIT:
		put(encoder, COLUMN_DETAILS, event->exit.known ? event->exit.status + 1ULL : 0);
		return NULL;
	case EVENT_LOSS:
	case EVENT_GAP:
	case EVENT_NOTE:
		put(encoder, COLUMN_DETAILS, event->sources);
		put(encoder, COLUMN_DETAILS,
		    MIN(event->span.from / encoder->resolution, encoder->model.time));
		put(encoder, COLUMN_DETAILS, event->span.count);
		return put_label(encoder, event->label);
	default:
		return NULL;
	}
}

static inline struct error *put_event(struct event_encoder *encoder, const struct event *event)
{
	uint8_t flags = event->flags;
	if (UNLIKELY(flags & EVENT_REPLACED) && encoder->checkpoint) {
		/* The column has a byte for each block, up to the last that replaced another. */
		for (size_t block = encoder->columns[COLUMN_REPLACED].size;
		     block < event_encoder_count(encoder); block++)
			put(encoder, COLUMN_REPLACED, 0);
		put(encoder, COLUMN_REPLACED, 1);
		flags &= ~EVENT_REPLACED;
	}
	if (UNLIKELY(event->kind >= EVENT_KIND_COUNT || flags & ~OPERATION_FLAGS_MASK ||
		     (encoder->checkpoint && !event_allocates(event))))
		return error_create("cannot write an event of kind %u with flags %u here",
				    event->kind, event->flags);
	uint8_t operation = event->kind | flags << OPERATION_FLAGS_SHIFT;
	uint32_t thread;
	TRY(definition_encoder_use(encoder->definitions, TABLE_THREADS, event->thread, &thread));
	if (thread != encoder->model.thread) {
		operation |= OPERATION_NEW_THREAD;
		put(encoder, COLUMN_THREAD, thread);
		encoder->model.thread = thread;
	}
	buffer_put_byte(&encoder->columns[COLUMN_OPERATION], operation);
	put_time(encoder, event->time);

	if (!event_is_memory(event))
		return put_other(encoder, event);
	if (event_allocates(event))
		return put_allocation(encoder, event);
	put_free(encoder, event);
	return NULL;
}

static size_t column_bytes(const struct event_encoder *encoder)
{
	size_t size = 0;
	for (int column = 0; column < EVENT_COLUMN_COUNT; column++)
		size += encoder->columns[column].size;
	return size;
}

/*
 * Encoding a free reads `lookup`, and with its result `addresses` and `classes`. All three miss the
 * cache, so the first is prefetched 16 events ahead and the others 8 ahead.
 */
static ALWAYS_INLINE void prefetch(struct event_encoder *encoder, const struct event *events,
				   size_t count)
{
	enum { DISTANCE = 8 };

	if (count <= 2 * DISTANCE)
		return;
	__builtin_prefetch(lookup_slot(encoder, events[2 * DISTANCE].block.address));
	uint32_t number = *lookup_slot(encoder, events[DISTANCE].block.address);
	/* Without a branch, this makes the number 0 for an allocation, which needs no prefetch. */
	static_assert(EVENT_FREE & EVENT_UNMAP & EVENT_SLAB_FREE & EVENT_PAGE_FREE & 1,
		      "frees are odd");
	number &= -(uint32_t)(events[DISTANCE].kind & 1);
	__builtin_prefetch(&encoder->addresses[number]);
	__builtin_prefetch(&encoder->classes[number]);
}

struct error *event_encoder_add(struct event_encoder *encoder, const struct event *events,
				size_t count, size_t *taken)
{
	count = MIN(count, CHUNK_MAX_EVENTS - event_encoder_count(encoder));
	for (*taken = 0; *taken < count; ++*taken) {
		if (*taken % RUN_LENGTH == 0 && column_bytes(encoder) >= FULL_SIZE)
			break;
		prefetch(encoder, events + *taken, count - *taken);
		TRY(put_event(encoder, &events[*taken]));
	}
	return buffer_check(&encoder->columns[COLUMN_OPERATION]);
}

size_t event_encoder_count(const struct event_encoder *encoder)
{
	return encoder->columns[COLUMN_OPERATION].size;
}

uint64_t event_encoder_time(const struct event_encoder *encoder)
{
	return encoder->model.time * encoder->resolution;
}

static void move_columns(struct event_encoder *encoder, struct buffer *payload)
{
	for (int column = 0; column < EVENT_COLUMN_COUNT; column++)
		column_move(payload, column, &encoder->columns[column]);
}

/* The rare events are coded once more, as if the chunk had no others. */
static struct error *put_outline(struct event_encoder *encoder, kind_set kinds, size_t total,
				 struct buffer *outline)
{
	struct outline_draft rare CLEANUP(outline_draft_deinit) = encoder->draft;
	encoder->draft = (struct outline_draft){ 0 };
	kind_set repeated = outline_draft_choose(&rare, total);
	event_encoder_begin(encoder, encoder->start_time, false);
	size_t taken;
	TRY(event_encoder_add(encoder, rare.events.items, rare.events.count, &taken));
	struct buffer payload CLEANUP(buffer_deinit) = { 0 };
	move_columns(encoder, &payload);
	outline_encode(kinds & ~repeated, &payload, outline);
	return buffer_check(outline);
}

struct error *event_encoder_take(struct event_encoder *encoder, struct buffer *payload,
				 struct buffer *outline)
{
	size_t count = event_encoder_count(encoder);
	kind_set kinds =
		kinds_of_operations(cursor_over(encoder->columns[COLUMN_OPERATION].bytes, count));
	move_columns(encoder, payload);
	if (encoder->checkpoint || count < OUTLINED_LEAST_EVENTS)
		return NULL;
	return put_outline(encoder, kinds, count, outline);
}
