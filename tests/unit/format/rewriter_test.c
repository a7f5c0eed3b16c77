#include "format/rewriter.h"

#include "tests/unit/support/test_trace.h"
#include "tests/unit/support/unit.h"

static struct error *leave_as_it_is(void *context, struct catalog *catalog)
{
	(void)context;
	(void)catalog;
	return NULL;
}

static struct error *rewrite(const struct buffer *file, struct buffer *copy)
{
	int descriptor AUTO_CLOSE = descriptor_with(file->bytes, file->size);
	struct trace_reader *reader AUTO(trace_reader_destroy) = NULL;
	TRY(trace_reader_create(descriptor, "test", &reader));
	return trace_rewrite(reader, (struct trace_amender){ leave_as_it_is, NULL },
			     sink_into(copy));
}

static void assert_reads_alike(const struct buffer *file, const struct buffer *copy)
{
	struct buffer expected CLEANUP(buffer_deinit) = { 0 };
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	struct trace_status before;
	struct trace_status after;
	ASSERT_OK(read_back(file, &expected, &before));
	ASSERT_OK(read_back(copy, &text, &after));
	ASSERT_SAME_TEXT(&text, &expected);
	ck_assert(after.ended == before.ended && !after.damaged_places == !before.damaged_places);
	ck_assert(after.start_time == before.start_time && after.end_time == before.end_time);
}

static void assert_survives_rewriting(const struct buffer *file)
{
	struct buffer copy CLEANUP(buffer_deinit) = { 0 };
	ASSERT_OK(rewrite(file, &copy));
	assert_reads_alike(file, &copy);
}

static struct test_trace_plan plan(int number)
{
	return (struct test_trace_plan){ .seed = number,
					 .resolution = 1000,
					 .segments = 3,
					 .flushes = 3,
					 .events = 30,
					 .checkpoints = number % 2 };
}

START_TEST(a_trace_cut_anywhere_comes_out_cut_there)
{
	struct test_trace trace CLEANUP(test_trace_deinit);
	test_trace_init(&trace, plan(_i));
	for (size_t last = 2; last <= trace.pieces.count; last++) {
		struct buffer file CLEANUP(buffer_deinit) = { 0 };
		test_trace_copy(&trace, 0, last, &file);
		assert_survives_rewriting(&file);
	}
}
END_TEST

START_TEST(a_trace_that_lacks_any_chunk_comes_out_damaged)
{
	struct test_trace trace CLEANUP(test_trace_deinit);
	test_trace_init(&trace, plan(_i));
	for (size_t lost = 2; lost < trace.pieces.count; lost++) {
		struct buffer file CLEANUP(buffer_deinit) = { 0 };
		test_trace_copy(&trace, 0, lost, &file);
		test_trace_copy(&trace, lost + 1, trace.pieces.count, &file);
		assert_survives_rewriting(&file);
	}
}
END_TEST

START_TEST(damage_that_cost_no_event_still_shows)
{
	struct test_trace trace CLEANUP(test_trace_deinit);
	test_trace_init(&trace, plan(1));
	buffer_printf(&trace.bytes, "these bytes follow the end record");
	struct buffer copy CLEANUP(buffer_deinit) = { 0 };
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	struct trace_status status;
	ASSERT_OK(rewrite(&trace.bytes, &copy));
	ASSERT_OK(read_back(&copy, &text, &status));
	ck_assert(status.ended && !trace_is_whole(&status));
}
END_TEST

struct tail {
	int segments_to_drop;
	struct buffer file;
};

static struct error *keep_tail(void *context, const void *bytes, size_t size)
{
	struct tail *tail = context;
	struct chunk_header header;
	bool is_chunk = size >= CHUNK_HEADER_SIZE && chunk_header_decode(bytes, &header);
	tail->segments_to_drop -= is_chunk && header.kind == CHUNK_SEGMENT;
	if (!is_chunk || tail->segments_to_drop < 0)
		buffer_put(&tail->file, bytes, size);
	return NULL;
}

/* The tail of a copy reads like the tail of the original, and so does a copy of that tail. */
START_TEST(reading_can_start_at_each_checkpoint)
{
	struct test_trace trace CLEANUP(test_trace_deinit);
	test_trace_init(&trace, plan(1));
	struct buffer original CLEANUP(buffer_deinit) = { 0 };
	test_trace_copy(&trace, 0, 1, &original);
	test_trace_copy(&trace, test_trace_segment(&trace, _i), trace.pieces.count, &original);
	assert_survives_rewriting(&original);

	int descriptor AUTO_CLOSE = descriptor_with(trace.bytes.bytes, trace.bytes.size);
	struct trace_reader *reader AUTO(trace_reader_destroy) = NULL;
	struct tail tail = { .segments_to_drop = _i };
	ASSERT_OK(trace_reader_create(descriptor, "test", &reader));
	ASSERT_OK(trace_rewrite(reader, (struct trace_amender){ leave_as_it_is, NULL },
				(struct trace_sink){ keep_tail, &tail }));
	assert_reads_alike(&original, &tail.file);
	buffer_deinit(&tail.file);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_trace_cut_anywhere_comes_out_cut_there, 0, 4);
	tcase_add_loop_test(tests, a_trace_that_lacks_any_chunk_comes_out_damaged, 0, 4);
	tcase_add_test(tests, damage_that_cost_no_event_still_shows);
	tcase_add_loop_test(tests, reading_can_start_at_each_checkpoint, 1, 3);
}
