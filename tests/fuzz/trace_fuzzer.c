/* Whatever the file, the reader keeps the promises of reader.h and catalog.h. */
#include "format/reader.h"
#include "tests/fuzz/framing.h"
#include "tests/fuzz/fuzzer.h"

#define REQUIRE_ID(table, id) REQUIRE((id) < catalog_count(catalog, table))

static void check_event(const struct catalog *catalog, const struct event *event)
{
	REQUIRE(event->kind < EVENT_KIND_COUNT);
	REQUIRE_ID(TABLE_THREADS, event->thread);
	REQUIRE_ID(TABLE_STACKS, event->stack);
	REQUIRE_ID(TABLE_STRINGS, event->label);
	REQUIRE(event->kind < EVENT_LOSS || event->span.from <= event->time);
	REQUIRE(event->kind != EVENT_COUNTERS || event->counters.phase < COUNTER_PHASE_COUNT);
}

static void check_catalog(const struct catalog *catalog)
{
	for (uint32_t id = STACK_CUT + 1; id < catalog_count(catalog, TABLE_STACKS); id++) {
		const struct stack *stack = catalog_stack(catalog, id);
		REQUIRE(stack->parent < id && stack->frame && stack->depth <= STACK_MAX_DEPTH);
		REQUIRE_ID(TABLE_FRAMES, stack->frame);
	}
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_FRAMES); id++) {
		const struct frame *frame = catalog_frame(catalog, id);
		REQUIRE_ID(TABLE_MODULES, frame->module);
		REQUIRE_ID(TABLE_STRINGS, frame->name);
		REQUIRE_ID(TABLE_LOCATIONS, frame->location);
		REQUIRE(catalog_module(catalog, frame->module)->kind < MODULE_KIND_COUNT);
	}
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_LOCATIONS); id++)
		REQUIRE(catalog_location(catalog, id)->inlined_into < id);
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_THREADS); id++) {
		uint32_t image = catalog_thread(catalog, id)->image;
		REQUIRE_ID(TABLE_IMAGES, image);
		REQUIRE(catalog_image(catalog, image)->origin <= IMAGE_ATTACHED);
	}
}

static struct error *check_trace(int descriptor)
{
	struct trace_reader *reader AUTO(trace_reader_destroy) = NULL;
	TRY(trace_reader_create(descriptor, "trace", &reader));
	const struct catalog *catalog = trace_reader_catalog(reader);
	const struct trace_status *status = trace_reader_status(reader);
	uint64_t time = status->start_time;
	for (struct event_batch batch = { 0 }; !batch.end;) {
		TRY(trace_reader_next(reader, &batch));
		REQUIRE(!batch.damage || status->damaged_places);
		for (size_t index = 0; index < batch.count; index++) {
			const struct event *event = &batch.events[index];
			check_event(catalog, event);
			REQUIRE(event->time <= status->end_time);
			REQUIRE(batch.checkpoint ? event_allocates(event) : event->time >= time);
			time = MAX(time, event->time);
		}
	}
	check_catalog(catalog);
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int descriptor AUTO_CLOSE = frame_trace(cursor_over(data, size));
	error_destroy(check_trace(descriptor));
	return 0;
}
