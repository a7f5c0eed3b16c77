/*
 * No outline upsets a read of a window. If a full read finds no fault in the trace or its outlines,
 * the window has the same events. Four varints come first: the plan's times and kinds. If the first
 * is odd, the window may start from a checkpoint.
 */
#include "format/reader.h"
#include "tests/fuzz/framing.h"
#include "tests/fuzz/fuzzer.h"

struct reading {
	struct buffer events; /* those that the window asks for */
	struct trace_status status;
};

static void reading_deinit(struct reading *reading)
{
	buffer_deinit(&reading->events);
}

static void put_event(struct buffer *events, const struct event *event)
{
	if (event->kind != EVENT_COUNTERS) {
		buffer_put(events, event, sizeof(*event));
		return;
	}
	size_t pointer = offsetof(struct event, counters.readings);
	buffer_put(events, event, pointer);
	buffer_put(events, event->counters.readings, COUNTERS_MAX * sizeof(struct counter_reading));
	buffer_put(events, &event->counters.call, sizeof(*event) - pointer - sizeof(void *));
}

static struct error *read_trace(struct cursor records, struct reading_plan plan,
				const struct reading_plan *window, struct reading *reading)
{
	int descriptor AUTO_CLOSE = frame_trace(records);
	struct trace_reader *reader AUTO(trace_reader_destroy) = NULL;
	TRY(trace_reader_create(descriptor, "trace", &reader));
	TRY(trace_reader_set_plan(reader, plan));
	const struct catalog *catalog = trace_reader_catalog(reader);
	uint64_t time = 0;
	for (struct event_batch batch = { 0 }; !batch.end;) {
		TRY(trace_reader_next(reader, &batch));
		for (size_t index = 0; index < batch.count; index++) {
			const struct event *event = &batch.events[index];
			REQUIRE(event->thread < catalog_count(catalog, TABLE_THREADS));
			REQUIRE(event->stack < catalog_count(catalog, TABLE_STACKS));
			REQUIRE(event->label < catalog_count(catalog, TABLE_STRINGS));
			REQUIRE(event->time <= trace_reader_status(reader)->end_time);
			REQUIRE(batch.checkpoint || event->time >= time);
			time = MAX(time, event->time);
			if (!batch.checkpoint &&
			    reading_plan_kinds(window, event->time, event->time) &
				    KIND(event->kind))
				put_event(&reading->events, event);
		}
	}
	reading->status = *trace_reader_status(reader);
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, size);
	struct reading_plan window = { .from = cursor_varint(&input) };
	window.to = cursor_varint(&input);
	window.to = MAX(window.from, window.to);
	window.earlier_kinds = cursor_varint(&input);
	window.later_kinds = cursor_varint(&input);
	struct reading_plan compared = window;
	if (window.from % 2) {
		window.checkpoint_before = window.from;
		compared.earlier_kinds &= ~(CHECKPOINT_KINDS | KIND(EVENT_NOTE));
	}
	struct reading_plan everything = READ_EVERYTHING;
	everything.checks_outlines = true;

	struct reading part CLEANUP(reading_deinit) = { 0 };
	struct reading full CLEANUP(reading_deinit) = { 0 };
	struct error *of_part AUTO_ERROR = read_trace(input, window, &compared, &part);
	struct error *of_full AUTO_ERROR = read_trace(input, everything, &compared, &full);
	/* A full read passes over a checkpoint's contents, and so over any fault in them. */
	if (of_full || full.status.damaged_places ||
	    (part.status.blocks_from && (of_part || part.status.damaged_places)))
		return 0;
	REQUIRE(!of_part && !part.status.damaged_places);
	REQUIRE(part.status.ended == full.status.ended);
	REQUIRE(part.status.end_time == full.status.end_time);
	REQUIRE(part.events.size == full.events.size);
	REQUIRE(!full.events.size ||
		memcmp(part.events.bytes, full.events.bytes, full.events.size) == 0);
	return 0;
}
