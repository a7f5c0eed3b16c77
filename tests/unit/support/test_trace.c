#include "tests/unit/support/test_trace.h"

#include <sys/mman.h>

#include "common/units.h"
#include "tests/unit/support/unit.h"

static struct error *append(void *file, const void *bytes, size_t size)
{
	buffer_put(file, bytes, size);
	return buffer_check(file);
}

struct trace_sink sink_into(struct buffer *file)
{
	return (struct trace_sink){ append, file };
}

static struct error *take_piece(void *context, const void *bytes, size_t size)
{
	struct test_trace *trace = context;
	struct test_piece piece = {
		.offset = trace->bytes.size,
		.size = size,
	};
	if (trace->pieces.count) {
		chunk_header_decode(bytes, &piece.header);
		piece.text_end = piece.header.kind == CHUNK_EVENTS
					 ? trace->text.size
					 : trace->pieces.items[trace->pieces.count - 1].text_end;
		TRY(trace_writer_write_end(trace->writer, sink_into(&piece.end_record), "rotated"));
	}
	TRY(VECTOR_PUSH(&trace->pieces, piece));
	return append(&trace->bytes, bytes, size);
}

static void remember_note(struct test_trace *trace, const struct event *event)
{
	VECTOR_FOR_EACH(note, &trace->notes) {
		if (note->sources == event->sources && note->thread == event->thread &&
		    note->label == event->label)
			return;
	}
	struct event note = { .kind = EVENT_NOTE,
			      .sources = event->sources,
			      .thread = event->thread,
			      .label = event->label };
	ASSERT_OK(VECTOR_PUSH(&trace->notes, note));
}

static void add_events(struct test_trace *trace, int most)
{
	for (uint64_t count = random_below(&trace->random, most + 1); count; count--) {
		struct event event = random_event(&trace->random);
		describe_event(&trace->random.catalog, &event, &trace->text);
		if (event.kind == EVENT_NOTE)
			remember_note(trace, &event);
		event.time += random_below(&trace->random, trace->random.header.time_resolution);
		ASSERT_OK(trace_writer_add(trace->writer, &event, 1));
	}
}

static void add_checkpoint(struct test_trace *trace, int segment, int most)
{
	struct random_events *random = &trace->random;
	struct buffer text = { 0 };
	buffer_printf(&text, "restart\n");
	VECTOR_FOR_EACH(note, &trace->notes) {
		note->time = random->time;
		describe_event(&random->catalog, note, &text);
	}
	VECTOR(struct event) live CLEANUP(vector_deinit) = { 0 };
	for (uint64_t count = random_below(random, most + 1); count; count--) {
		struct event block = random_live_block(random);
		ASSERT_OK(VECTOR_PUSH(&live, block));
		buffer_printf(&text, "live ");
		describe_event(&random->catalog, &block, &text);
	}
	ASSERT_OK(trace_writer_checkpoint(trace->writer, random->time, live.items, live.count));
	trace->pieces.items[test_trace_segment(trace, segment)].checkpoint = text;
}

void test_trace_init(struct test_trace *trace, struct test_trace_plan plan)
{
	*trace = (struct test_trace){ 0 };
	struct random_events *random = &trace->random;
	random_events_init(random, plan.seed, plan.resolution);
	ASSERT_OK(trace_writer_create(&random->header, &random->catalog,
				      (struct trace_sink){ take_piece, trace }, &trace->writer));
	for (int segment = 0; segment < plan.segments; segment++) {
		if (segment && plan.checkpoints) {
			add_checkpoint(trace, segment, plan.events);
		} else if (segment) {
			/* After a minute the writer opens a segment by itself. */
			random->time += (60 * SECOND / plan.resolution + 1) * plan.resolution;
			ASSERT_OK(trace_writer_flush(trace->writer, random->time));
		}
		for (int flush = 0; flush < plan.flushes; flush++) {
			add_events(trace, plan.events);
			ASSERT_OK(trace_writer_flush(trace->writer, random->time));
		}
	}
	ASSERT_OK(trace_writer_finish(trace->writer, random->time, "finished"));
}

void test_trace_deinit(struct test_trace *trace)
{
	VECTOR_FOR_EACH(piece, &trace->pieces) {
		buffer_deinit(&piece->checkpoint);
		buffer_deinit(&piece->end_record);
	}
	vector_deinit(&trace->pieces);
	vector_deinit(&trace->notes);
	buffer_deinit(&trace->bytes);
	buffer_deinit(&trace->text);
	trace_writer_destroy(trace->writer);
	random_events_deinit(&trace->random);
}

size_t test_trace_segment(const struct test_trace *trace, int segment)
{
	size_t index = 0;
	for (; index + 1 < trace->pieces.count; index++) {
		if (trace->pieces.items[index].header.kind == CHUNK_SEGMENT && !segment--)
			break;
	}
	return index;
}

void test_trace_copy(const struct test_trace *trace, size_t first, size_t last, struct buffer *file)
{
	for (size_t index = first; index < last; index++) {
		const struct test_piece *piece = &trace->pieces.items[index];
		buffer_put(file, trace->bytes.bytes + piece->offset, piece->size);
	}
}

void test_trace_expect(const struct test_trace *trace, size_t first, size_t last,
		       struct buffer *text)
{
	size_t start = first ? trace->pieces.items[first - 1].text_end : 0;
	if (last > first)
		buffer_put(text, trace->text.bytes + start,
			   trace->pieces.items[last - 1].text_end - start);
}

void test_trace_expect_gap(struct test_trace *trace, size_t first, size_t last, const char *reason,
			   struct buffer *text)
{
	const struct test_piece *resumed = &trace->pieces.items[last];
	struct event gap = { .time = resumed->header.to_time,
			     .kind = EVENT_GAP,
			     .sources = SOURCE_ALL,
			     .span.from = trace->pieces.items[first - 1].header.to_time };
	ASSERT_OK(catalog_add_string(&trace->random.catalog, reason, &gap.label));
	describe_event(&trace->random.catalog, &gap, text);
	buffer_put(text, resumed->checkpoint.bytes, resumed->checkpoint.size);
}

int descriptor_with(const void *bytes, size_t size)
{
	int descriptor = memfd_create("trace", MFD_CLOEXEC);
	if (descriptor < 0 || (size && pwrite(descriptor, bytes, size, 0) != (ssize_t)size))
		abort();
	return descriptor;
}

struct error *read_back(const struct buffer *file, struct buffer *text, struct trace_status *status)
{
	int descriptor AUTO_CLOSE = descriptor_with(file->bytes, file->size);
	struct trace_reader *reader AUTO(trace_reader_destroy) = NULL;
	text->size = 0;
	*status = (struct trace_status){ 0 };
	TRY(trace_reader_create(descriptor, "x.reel", &reader));
	TRY(describe_trace(reader, text));
	*status = *trace_reader_status(reader);
	return NULL;
}

void assert_same_text(const struct buffer *text, const struct buffer *expected, const char *file,
		      int line)
{
	enum { SHOWN = 300 };

	size_t shared = MIN(text->size, expected->size);
	if (text->size == expected->size &&
	    (!shared || memcmp(text->bytes, expected->bytes, shared) == 0))
		return;
	size_t start = 0;
	for (size_t at = 0; at < shared && text->bytes[at] == expected->bytes[at]; at++)
		start = text->bytes[at] == '\n' ? at + 1 : start;
	ck_abort_msg("%s:%d: read\n%.*s\ninstead of\n%.*s", file, line,
		     (int)MIN(text->size - start, SHOWN), text->bytes + start,
		     (int)MIN(expected->size - start, SHOWN), expected->bytes + start);
}
