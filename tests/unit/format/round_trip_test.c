/* The writer against the reader. */
#include <errno.h>

#include "common/units.h"
#include "tests/unit/support/test_trace.h"
#include "tests/unit/support/unit.h"

static void assert_same_header(const struct random_events *random, struct trace_reader *reader)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	struct buffer expected CLEANUP(buffer_deinit) = { 0 };
	describe_header(&random->catalog, &random->header, &expected);
	describe_header(trace_reader_catalog(reader), trace_reader_header(reader), &text);
	ASSERT_SAME_TEXT(&text, &expected);
}

static void assert_same_mappings(const struct catalog *written, const struct catalog *read)
{
	struct buffer all CLEANUP(buffer_deinit) = { 0 };
	for (uint32_t id = 1; id < catalog_count(read, TABLE_MAPPINGS); id++)
		describe_mapping(read, id, &all);
	for (uint32_t id = 1; id < catalog_count(written, TABLE_MAPPINGS); id++) {
		struct buffer one CLEANUP(buffer_deinit) = { 0 };
		describe_mapping(written, id, &one);
		ck_assert(all.bytes && memmem(all.bytes, all.size, one.bytes, one.size));
	}
	ck_assert_uint_eq(catalog_count(read, TABLE_MAPPINGS),
			  catalog_count(written, TABLE_MAPPINGS));
}

START_TEST(what_is_written_is_read)
{
	static const uint64_t resolutions[] = { 1, 7, 1000, 10000 };
	static const struct test_trace_plan shapes[] = {
		{ .segments = 1, .flushes = 1, .events = 20000 },
		{ .segments = 5, .flushes = 4, .events = 500 },
		{ .segments = 5, .flushes = 4, .events = 500, .checkpoints = true },
		{ .segments = 20, .flushes = 10, .events = 3 },
		{ .segments = 20, .flushes = 2, .events = 2, .checkpoints = true },
	};
	struct test_trace_plan plan = shapes[_i % ARRAY_LENGTH(shapes)];
	plan.seed = _i;
	plan.resolution = resolutions[_i % ARRAY_LENGTH(resolutions)];
	struct test_trace trace CLEANUP(test_trace_deinit);
	test_trace_init(&trace, plan);

	int file AUTO_CLOSE = descriptor_with(trace.bytes.bytes, trace.bytes.size);
	struct trace_reader *reader AUTO(trace_reader_destroy) = NULL;
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	ASSERT_OK(trace_reader_create(file, "trace", &reader));
	ASSERT_OK(describe_trace(reader, &text));
	ASSERT_SAME_TEXT(&text, &trace.text);
	assert_same_header(&trace.random, reader);
	assert_same_mappings(&trace.random.catalog, trace_reader_catalog(reader));

	const struct trace_status *status = trace_reader_status(reader);
	ck_assert(trace_is_whole(status));
	ck_assert_str_eq(catalog_string(trace_reader_catalog(reader), status->end_reason),
			 "finished");
	ck_assert_uint_eq(status->segments, plan.segments);
	ck_assert_uint_eq(status->chunks, trace.pieces.count - 1);
	ck_assert_uint_eq(status->bytes, trace.bytes.size);
	ck_assert_uint_eq(status->start_time, 0);
	ck_assert_uint_eq(status->end_time, trace.random.time);
}
END_TEST

/* A writer for hand-made events, and a reader for the result. */
struct bench {
	struct catalog catalog;
	struct buffer file;
	struct trace_writer *writer;
	struct trace_reader *reader;
	int descriptor;
	struct event_batch batch;
	size_t used; /* of the batch */
};

static void bench_init(struct bench *bench, uint64_t resolution)
{
	*bench = (struct bench){ .descriptor = -1 };
	ASSERT_OK(catalog_init(&bench->catalog));
	ASSERT_OK(trace_writer_create(&(struct trace_header){ .time_resolution = resolution },
				      &bench->catalog, sink_into(&bench->file), &bench->writer));
}

static void bench_deinit(struct bench *bench)
{
	trace_reader_destroy(bench->reader);
	trace_writer_destroy(bench->writer);
	catalog_deinit(&bench->catalog);
	buffer_deinit(&bench->file);
	close_if_open(&bench->descriptor);
}

static void bench_finish(struct bench *bench)
{
	ASSERT_OK(trace_writer_finish(bench->writer, 0, NULL));
	bench->descriptor = descriptor_with(bench->file.bytes, bench->file.size);
	ASSERT_OK(trace_reader_create(bench->descriptor, "trace", &bench->reader));
}

static bool bench_has_more(struct bench *bench)
{
	while (bench->used == bench->batch.count && !bench->batch.end) {
		ASSERT_OK(trace_reader_next(bench->reader, &bench->batch));
		bench->used = 0;
	}
	return !bench->batch.end;
}

static struct event bench_next(struct bench *bench)
{
	if (!bench_has_more(bench))
		ck_abort_msg("events are missing");
	return bench->batch.events[bench->used++];
}

static void bench_assert_end(struct bench *bench)
{
	ck_assert(!bench_has_more(bench));
	ck_assert_str_eq(trace_reader_status(bench->reader)->first_damage, "");
	ck_assert(trace_is_whole(trace_reader_status(bench->reader)));
}

START_TEST(times_are_rounded_and_kept_in_order)
{
	static const uint64_t times[][2] = {
		{ 999, 0 },
		{ 2999, 2000 },
		{ 1000, 2000 },
		{ 3000, 3000 },
		{ UINT64_MAX, UINT64_MAX - 615 },
		{ 5, UINT64_MAX - 615 },
	};
	struct bench bench CLEANUP(bench_deinit);
	bench_init(&bench, 1000);
	for (size_t index = 0; index < ARRAY_LENGTH(times); index++) {
		ASSERT_OK(trace_writer_add(bench.writer, &(struct event){ .time = times[index][0] },
					   1));
		if (_i)
			ASSERT_OK(trace_writer_flush(bench.writer, 0));
	}
	bench_finish(&bench);
	for (size_t index = 0; index < ARRAY_LENGTH(times); index++)
		ck_assert_uint_eq(bench_next(&bench).time, times[index][1]);
	bench_assert_end(&bench);
}
END_TEST

START_TEST(a_block_is_no_younger_than_its_checkpoint)
{
	struct bench bench CLEANUP(bench_deinit);
	bench_init(&bench, 10);
	struct event live[] = { { .time = 900 }, { .time = 25 } };
	ASSERT_OK(trace_writer_checkpoint(bench.writer, 505, live, 2));
	bench_finish(&bench);
	ck_assert_uint_eq(trace_reader_status(bench.reader)->start_time, 500);
	ck_assert_uint_eq(bench_next(&bench).time, 500);
	ck_assert_uint_eq(bench_next(&bench).time, 20);
	ck_assert(bench.batch.checkpoint);
	bench_assert_end(&bench);
}
END_TEST

/* They are so regular that the chunks have to be padded. */
START_TEST(a_checkpoint_and_one_call_can_span_chunks)
{
	enum { COUNT = CHUNK_MAX_EVENTS + 1000 };
	struct bench bench CLEANUP(bench_deinit);
	bench_init(&bench, 1);
	struct event *events AUTO_FREE = calloc(COUNT, sizeof(*events));
	for (size_t index = 0; index < COUNT; index++)
		events[index] = (struct event){ .block = { .address = 16 * index, .size = 8 } };
	ASSERT_OK(trace_writer_checkpoint(bench.writer, 0, events, COUNT));
	ASSERT_OK(trace_writer_add(bench.writer, events, COUNT));
	bench_finish(&bench);
	for (size_t index = 0; index < 2 * COUNT; index++) {
		if (bench_next(&bench).block.address != index % COUNT * 16 ||
		    bench.batch.checkpoint != (index < COUNT))
			ck_abort_msg("event %zu is wrong", index);
	}
	bench_assert_end(&bench);
	ck_assert_uint_lt(bench.file.size, COUNT / 80);
}
END_TEST

/* The names of this one stack take more than a chunk can hold. */
START_TEST(the_deepest_stack_with_long_names_fits)
{
	enum { NAME_LENGTH = 9000 };
	struct bench bench CLEANUP(bench_deinit);
	bench_init(&bench, 1);
	struct event event = { 0 };
	struct frame frame = { 0 };
	uint32_t id = 0;
	char name[NAME_LENGTH + 1];
	for (int depth = 0; depth < STACK_MAX_DEPTH; depth++) {
		snprintf(name, sizeof(name), "%-*d", NAME_LENGTH, depth);
		ASSERT_OK(catalog_add_string(&bench.catalog, name, &frame.name));
		ASSERT_OK(catalog_add(&bench.catalog, TABLE_FRAMES, &frame, &id));
		ASSERT_OK(catalog_add_stack(&bench.catalog, event.stack, id, &event.stack));
	}
	ASSERT_FAILS(catalog_add_stack(&bench.catalog, event.stack, id, &id), "limit of 4096");
	ASSERT_OK(trace_writer_add(bench.writer, &event, 1));
	bench_finish(&bench);

	event = bench_next(&bench);
	const struct catalog *read = trace_reader_catalog(bench.reader);
	const struct stack *stack = catalog_stack(read, event.stack);
	ck_assert_uint_eq(stack->depth, STACK_MAX_DEPTH);
	ck_assert(strcmp(catalog_string(read, catalog_frame(read, stack->frame)->name), name) == 0);
	bench_assert_end(&bench);
}
END_TEST

START_TEST(mappings_follow_their_image)
{
	struct bench bench CLEANUP(bench_deinit);
	bench_init(&bench, 1);
	struct thread thread = { 0 };
	struct event event = { 0 };
	uint32_t unused_image;
	uint32_t id;
	ASSERT_OK(catalog_add(&bench.catalog, TABLE_IMAGES, &(struct image){ .pid = 1 },
			      &thread.image));
	ASSERT_OK(catalog_add(&bench.catalog, TABLE_IMAGES, &(struct image){ .pid = 2 },
			      &unused_image));
	ASSERT_OK(catalog_add(&bench.catalog, TABLE_THREADS, &thread, &event.thread));
	const struct mapping mappings[] = {
		{ .start = 1, .image = unused_image },
		{ .start = 2, .image = thread.image },
		{ .start = 3, .image = thread.image },
	};
	ASSERT_OK(catalog_add(&bench.catalog, TABLE_MAPPINGS, &mappings[0], &id));
	ASSERT_OK(catalog_add(&bench.catalog, TABLE_MAPPINGS, &mappings[1], &id));
	ASSERT_OK(trace_writer_flush(bench.writer, 0));
	ASSERT_OK(trace_writer_add(bench.writer, &event, 1));
	ASSERT_OK(trace_writer_flush(bench.writer, 0));
	ASSERT_OK(catalog_add(&bench.catalog, TABLE_MAPPINGS, &mappings[2], &id));
	bench_finish(&bench);
	bench_next(&bench);
	bench_assert_end(&bench);

	const struct catalog *read = trace_reader_catalog(bench.reader);
	ck_assert_uint_eq(catalog_count(read, TABLE_MAPPINGS), 3);
	ck_assert_uint_eq(catalog_mapping(read, 1)->start, 2);
	ck_assert_uint_eq(catalog_mapping(read, 2)->start, 3);
}
END_TEST

START_TEST(an_event_that_cannot_be_read_is_not_written)
{
	static const struct event events[] = {
		{ .kind = EVENT_KIND_COUNT },
		{ .flags = 4 },
		{ .kind = EVENT_COUNTERS, .counters.phase = COUNTER_PHASE_COUNT },
		{ .kind = EVENT_FREE },
	};
	struct bench bench CLEANUP(bench_deinit);
	bench_init(&bench, 1);
	ASSERT_FAILS(events[_i].kind == EVENT_FREE
			     ? trace_writer_checkpoint(bench.writer, 0, &events[_i], 1)
			     : trace_writer_add(bench.writer, &events[_i], 1),
		     "cannot write");
	ASSERT_FAILS(trace_writer_flush(bench.writer, 0), "earlier failure");
}
END_TEST

static struct error *fill_small_disk(void *context, const void *bytes, size_t size)
{
	struct buffer *file = context;
	if (file->size + size > 2000)
		return error_from_errno(ENOSPC, "cannot write");
	buffer_put(file, bytes, size);
	return NULL;
}

START_TEST(a_trace_can_be_ended_after_its_sink_fails)
{
	struct bench bench CLEANUP(bench_deinit) = { .descriptor = -1 };
	ASSERT_OK(catalog_init(&bench.catalog));
	ASSERT_OK(trace_writer_create(&(struct trace_header){ 0 }, &bench.catalog,
				      (struct trace_sink){ fill_small_disk, &bench.file },
				      &bench.writer));
	uint64_t time = 0;
	struct error *error = NULL;
	while (!error)
		error = trace_writer_flush(bench.writer, ++time);
	ASSERT_FAILS(error, "No space");
	ASSERT_FAILS(trace_writer_finish(bench.writer, time, ""), "earlier failure");
	ASSERT_OK(trace_writer_write_end(bench.writer, sink_into(&bench.file), "full"));

	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	struct trace_status status;
	ASSERT_OK(read_back(&bench.file, &text, &status));
	ck_assert(trace_is_whole(&status));
	ck_assert_uint_eq(status.end_time, time - 1);
}
END_TEST

START_TEST(a_plain_segment_opens_a_minute_after_a_checkpoint)
{
	struct bench bench CLEANUP(bench_deinit);
	bench_init(&bench, 1);
	ASSERT_OK(trace_writer_checkpoint(bench.writer, 0, NULL, 0));
	ASSERT_OK(trace_writer_flush(bench.writer, 59 * SECOND));
	ck_assert_uint_eq(trace_writer_time(bench.writer), 59 * SECOND);
	ASSERT_OK(trace_writer_checkpoint(bench.writer, 59 * SECOND, NULL, 0));
	ASSERT_OK(trace_writer_flush(bench.writer, 118 * SECOND));
	ASSERT_OK(trace_writer_flush(bench.writer, 119 * SECOND));
	bench_finish(&bench);
	bench_assert_end(&bench);
	ck_assert_uint_eq(trace_reader_status(bench.reader)->segments, 3);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, what_is_written_is_read, 0, 20);
	tcase_add_loop_test(tests, times_are_rounded_and_kept_in_order, 0, 2);
	tcase_add_test(tests, a_block_is_no_younger_than_its_checkpoint);
	tcase_add_test(tests, a_checkpoint_and_one_call_can_span_chunks);
	tcase_add_test(tests, the_deepest_stack_with_long_names_fits);
	tcase_add_test(tests, mappings_follow_their_image);
	tcase_add_loop_test(tests, an_event_that_cannot_be_read_is_not_written, 0, 4);
	tcase_add_test(tests, a_trace_can_be_ended_after_its_sink_fails);
	tcase_add_test(tests, a_plain_segment_opens_a_minute_after_a_checkpoint);
}
