#include "tests/unit/support/random_events.h"

#include "tests/unit/support/unit.h"

uint64_t random_below(struct random_events *random, uint64_t limit)
{
	return next_random(&random->state) % limit;
}

/* Of any length in bits, and often next to a power of two or to the largest value. */
static uint64_t any_number(struct random_events *random)
{
	unsigned shift = random_below(random, 64);
	switch (random_below(random, 5)) {
	case 0:
		return random_below(random, 5) - 2;
	case 1:
		return (UINT64_C(1) << shift) + random_below(random, 3) - 1;
	case 2:
		return random_below(random, 1100);
	default:
		return next_random(&random->state) >> shift;
	}
}

static uint32_t new_string(struct random_events *random)
{
	char text[8] = "";
	for (size_t length = random_below(random, sizeof(text)); length--;)
		text[length] = (char)(1 + random_below(random, 255));
	uint32_t id;
	ASSERT_OK(catalog_add_string(&random->catalog, text, &id));
	return id;
}

static uint32_t any_row(struct random_events *random, enum catalog_table table);

static uint32_t any_string(struct random_events *random)
{
	return any_row(random, TABLE_STRINGS);
}

static uint32_t old_row(struct random_events *random, enum catalog_table table)
{
	return random_below(random, catalog_count(&random->catalog, table));
}

static uint32_t add_row(struct random_events *random, enum catalog_table table, const void *row)
{
	uint32_t id;
	ASSERT_OK(catalog_add(&random->catalog, table, row, &id));
	return id;
}

static uint32_t new_row(struct random_events *random, enum catalog_table table)
{
#define ADD(type, ...) add_row(random, table, &(struct type){ __VA_ARGS__ })
	switch (table) {
	case TABLE_MODULES:
		return ADD(module, random_below(random, MODULE_KIND_COUNT), any_string(random),
			   any_string(random), .suppressions = any_string(random),
			   .suppressions_flaw = random_below(random, SUPPRESSIONS_REDACTED + 1),
			   .debug_source = any_string(random));
	case TABLE_LOCATIONS:
		return ADD(location, any_string(random), any_string(random), any_number(random),
			   .inlined_into = old_row(random, TABLE_LOCATIONS));
	case TABLE_FRAMES:
		return ADD(frame, any_number(random), any_number(random),
			   any_row(random, TABLE_MODULES), any_string(random),
			   random_below(random, 2), .location = any_row(random, TABLE_LOCATIONS));
	case TABLE_STACKS: {
		uint32_t frame = any_row(random, TABLE_FRAMES);
		return frame ? ADD(stack, .parent = any_row(random, TABLE_STACKS), .frame = frame)
			     : STACK_CUT;
	}
	case TABLE_IMAGES:
		return ADD(image, any_number(random), any_number(random),
			   random_below(random, IMAGE_ATTACHED + 1), any_number(random),
			   any_string(random), any_string(random), 0);
	case TABLE_THREADS:
		return ADD(thread, any_row(random, TABLE_IMAGES), any_number(random),
			   any_string(random));
	case TABLE_MAPPINGS:
		return ADD(mapping, random->time, any_number(random), any_number(random),
			   any_number(random), any_number(random),
			   catalog_thread(&random->catalog, random->thread)->image,
			   any_row(random, TABLE_MODULES));
	default:
		return new_string(random);
	}
}

/* New rows get rarer as a table fills, as in a real recording. */
static uint32_t any_row(struct random_events *random, enum catalog_table table)
{
	uint32_t rarity = 2 + catalog_count(&random->catalog, table) / 16;
	return random_below(random, rarity) ? old_row(random, table) : new_row(random, table);
}

void random_events_init(struct random_events *random, uint64_t seed, uint64_t resolution)
{
	*random = (struct random_events){ .state = seed };
	ASSERT_OK(catalog_init(&random->catalog));
	random->header = (struct trace_header){
		next_random(&random->state), any_number(random),
		any_number(random),	     resolution,
		any_number(random),	     any_number(random),
		any_number(random),	     any_number(random),
		any_number(random),	     random_below(random, 2),
		new_string(random),	     new_string(random),
		new_string(random),	     new_string(random),
		new_string(random),	     new_string(random),
		new_string(random),	     new_string(random),
		new_string(random),	     new_string(random),
		any_number(random),	     any_number(random),
		random_below(random, 2),     new_string(random),
	};
}

void random_events_deinit(struct random_events *random)
{
	catalog_deinit(&random->catalog);
}

static uint64_t earlier_time(struct random_events *random)
{
	uint64_t resolution = random->header.time_resolution;
	return random_below(random, random->time / resolution + 1) * resolution;
}

/* A link is to the latest free of a realloc, to the block's own address, or to any other. */
static void fill_call(struct random_events *random, struct event *event)
{
	if (event->kind == EVENT_FREE && !random_below(random, 4)) {
		event->heap_call = BY_REALLOC;
		random->released = event->block.address;
	} else if (event->kind == EVENT_ALLOC) {
		uint64_t links[] = { 0, random->released, event->block.address,
				     any_number(random) };
		event->heap_call = (event->stack + !random_below(random, 8)) % HEAP_CALL_COUNT;
		if (event->heap_call == BY_REALLOC)
			event->block.replaces = links[random_below(random, ARRAY_LENGTH(links))];
	}
}

static void fill_block(struct random_events *random, struct event *event)
{
	size_t choices = random_below(random, 2) ? 8 : ARRAY_LENGTH(random->addresses);
	uint64_t *address = &random->addresses[random_below(random, choices)];
	if (!random_below(random, 4))
		*address = any_number(random);
	event->block.address = *address;
	if (event_allocates(event) || event->kind == EVENT_UNMAP || event->kind == EVENT_PAGE_FREE)
		event->block.size =
			random_below(random, 2) ? 16 * random_below(random, 3) : any_number(random);
	if (event_allocates(event))
		event->stack = any_row(random, TABLE_STACKS);
	if (event->kind == EVENT_SLAB_ALLOC)
		event->label = any_string(random);
	fill_call(random, event);
}

static void fill_counters(struct random_events *random, struct event *event)
{
	for (int index = 0; index < COUNTERS_MAX; index++) {
		struct counter_reading *reading = &random->readings[index];
		uint64_t step = any_number(random);
		reading->value += any_number(random);
		reading->enabled += step;
		reading->running += random_below(random, 2) ? step : any_number(random);
	}
	event->counters.readings = random->readings;
	event->counters.call = any_number(random);
	event->counters.present = any_number(random);
	event->counters.phase = random_below(random, COUNTER_PHASE_COUNT);
	event->label = any_string(random);
}

static struct event event_of_kind(struct random_events *random, enum event_kind kind)
{
	if (!random_below(random, 4))
		random->thread = any_row(random, TABLE_THREADS);
	struct event event = { .time = random->time, .kind = kind, .thread = random->thread };
	event.flags = random_below(random, 4);
	if (event_is_memory(&event)) {
		fill_block(random, &event);
	} else if (kind == EVENT_CPU_SAMPLE) {
		event.sample.period = any_number(random);
		event.sample.cpu = any_number(random);
		event.stack = any_row(random, TABLE_STACKS);
	} else if (kind == EVENT_COUNTERS) {
		fill_counters(random, &event);
	} else if (kind == EVENT_RSS) {
		uint64_t anonymous = any_number(random);
		event.rss.bytes = any_number(random);
		event.rss.anonymous = MIN(anonymous, event.rss.bytes);
		event.rss.writable = any_number(random);
	} else if (kind == EVENT_REGION) {
		uint32_t proportional = any_number(random);
		event.region_kind = random_below(random, REGION_KIND_COUNT);
		event.region.address = any_number(random);
		event.region.size = any_number(random);
		event.region.resident_kib = any_number(random);
		event.region.proportional_kib = MIN(proportional, event.region.resident_kib);
	} else if (kind == EVENT_SCAN) {
		event.scan_record = random_below(random, SCAN_RECORD_COUNT + 1);
		event.scan_variant = random_below(random, ROOT_KIND_COUNT + 1);
		for (size_t index = 0; index < ARRAY_LENGTH(event.scan.numbers); index++)
			event.scan.numbers[index] = any_number(random);
		event.stack = any_row(random, TABLE_STACKS);
		event.label = any_string(random);
	} else if (event_has(&event, IS_WAIT)) {
		uint64_t ends[] = { earlier_time(random), earlier_time(random) };
		event.wait_state = random_below(random, WAIT_STATE_COUNT);
		event.wait_marks = random_below(random, WAIT_ALL_MARKS + 1);
		event.wait.from = MIN(ends[0], ends[1]);
		event.wait.length = MAX(ends[0], ends[1]) - event.wait.from;
		event.wait.weight = random_below(random, 2) ? any_number(random) : 0;
		event.stack = any_row(random, TABLE_STACKS);
	} else if (kind == EVENT_EXEC && catalog_thread(&random->catalog, event.thread)->image) {
		new_row(random, TABLE_MAPPINGS);
	} else if (kind == EVENT_EXIT) {
		event.exit.known = random_below(random, 2);
		event.exit.status = event.exit.known ? any_number(random) : 0;
	} else if (kind >= EVENT_LOSS) {
		event.sources = any_number(random);
		event.span.from = earlier_time(random);
		event.span.count = any_number(random);
		event.label = any_string(random);
	}
	return event;
}

struct event random_event(struct random_events *random)
{
	if (!random_below(random, 3))
		random->time += random_below(random, 300) * random->header.time_resolution;
	unsigned kinds = random_below(random, 2) ? EVENT_FREE + 1 : EVENT_KIND_COUNT;
	return event_of_kind(random, random_below(random, kinds));
}

struct event random_live_block(struct random_events *random)
{
	struct event event = event_of_kind(random, 2 * random_below(random, SPACE_COUNT));
	event.flags |= event.block.address % 3 ? 0 : EVENT_REPLACED;
	event.block.replaces = 0;
	event.time = earlier_time(random);
	return event;
}
