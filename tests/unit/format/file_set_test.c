/* The files of one recording, as rotation and the flight recorder leave them. */
#include <sys/resource.h>

#include "tests/unit/support/test_trace.h"
#include "tests/unit/support/unit.h"

enum { SEGMENTS = 6, FILES_MAX = 4 };

static struct test_trace trace;
static struct buffer files[FILES_MAX];
static struct buffer text;
static struct buffer expected;
static struct trace_status status;

static void set_up(void)
{
	test_trace_init(&trace, (struct test_trace_plan){ .seed = 5,
							  .resolution = 1000,
							  .segments = SEGMENTS,
							  .flushes = 3,
							  .events = 40,
							  .checkpoints = true });
}

static void clean_up(void)
{
	test_trace_deinit(&trace);
	for (int index = 0; index < FILES_MAX; index++)
		buffer_deinit(&files[index]);
	buffer_deinit(&text);
	buffer_deinit(&expected);
}

static size_t segment(int number)
{
	return test_trace_segment(&trace, number);
}

static void assemble(struct buffer *file, size_t first, size_t last)
{
	ASSERT_OK(trace_write_signature(sink_into(file)));
	test_trace_copy(&trace, first, last, file);
	const struct buffer *end = &trace.pieces.items[last].end_record;
	buffer_put(file, end->bytes, end->size);
}

static struct error *read_paths(const char *const *paths, size_t count)
{
	struct trace_reader *reader AUTO(trace_reader_destroy) = NULL;
	text.size = 0;
	TRY(trace_reader_open(paths, count, &reader));
	TRY(describe_trace(reader, &text));
	status = *trace_reader_status(reader);
	return NULL;
}

static struct error *read_files(size_t count, bool joined)
{
	if (joined) {
		struct buffer all CLEANUP(buffer_deinit) = { 0 };
		for (size_t index = 0; index < count; index++)
			buffer_put(&all, files[index].bytes, files[index].size);
		return read_back(&all, &text, &status);
	}
	int descriptors[FILES_MAX];
	char names[FILES_MAX][32];
	const char *paths[FILES_MAX];
	for (size_t index = 0; index < count; index++) {
		descriptors[index] = descriptor_with(files[index].bytes, files[index].size);
		snprintf(names[index], sizeof(names[index]), "/dev/fd/%d", descriptors[index]);
		paths[index] = names[index];
	}
	struct error *error = read_paths(paths, count);
	for (size_t index = 0; index < count; index++)
		close(descriptors[index]);
	return error;
}

static void assert_whole(size_t first, size_t last)
{
	const struct test_piece *start = &trace.pieces.items[first];
	expected.size = 0;
	buffer_put(&expected, start->checkpoint.bytes, start->checkpoint.size);
	test_trace_expect(&trace, first, last, &expected);
	ASSERT_SAME_TEXT(&text, &expected);
	ck_assert_str_eq(status.first_damage, "");
	ck_assert(trace_is_whole(&status));
	ck_assert_uint_eq(status.start_time, start->header.to_time);
	ck_assert_uint_eq(status.end_time, trace.pieces.items[last - 1].header.to_time);
}

START_TEST(any_run_of_segments_is_a_whole_trace)
{
	for (size_t last = segment(_i) + 1; last <= segment(SEGMENTS); last++) {
		if (test_piece_in_checkpoint(&trace.pieces.items[last]))
			continue;
		files[0].size = 0;
		assemble(&files[0], segment(_i), last);
		ASSERT_OK(read_files(1, false));
		assert_whole(segment(_i), last);
	}
}
END_TEST

/* Files that touch, overlap or contain each other, joined in order or named in any order. */
START_TEST(files_read_together_as_one)
{
	bool joined = _i;
	for (int round = 0; round < 100; round++) {
		int start = random_below(&trace.random, 3);
		size_t first = segment(start);
		size_t reach = first;
		for (size_t index = 0; index < FILES_MAX; index++) {
			while (start + 1 < SEGMENTS && segment(start + 1) <= reach &&
			       random_below(&trace.random, 4))
				start++;
			size_t last = segment(start + 1);
			for (int more = random_below(&trace.random, 12);
			     more && last < segment(SEGMENTS); more--)
				last++;
			files[index].size = 0;
			assemble(&files[index], segment(start), last);
			reach = MAX(reach, last);
			size_t other = joined ? index : random_below(&trace.random, index + 1);
			struct buffer moved = files[other];
			files[other] = files[index];
			files[index] = moved;
		}
		ASSERT_OK(read_files(FILES_MAX, joined));
		assert_whole(first, reach);
	}
}
END_TEST

START_TEST(a_missing_file_is_a_gap)
{
	assemble(&files[0], segment(0), segment(2));
	assemble(&files[1], segment(4), segment(SEGMENTS));
	ASSERT_OK(read_files(2, _i));
	test_trace_expect(&trace, segment(0), segment(2), &expected);
	test_trace_expect_gap(&trace, segment(2), segment(4), "a part of the recording is missing",
			      &expected);
	test_trace_expect(&trace, segment(4), segment(SEGMENTS), &expected);
	ASSERT_SAME_TEXT(&text, &expected);
	ck_assert(strstr(status.first_damage, "the part of the recording before it is missing"));
}
END_TEST

START_TEST(a_later_file_makes_up_for_a_cut_one)
{
	assemble(&files[0], segment(0), segment(3));
	files[0].size -= 100;
	assemble(&files[1], segment(2), segment(SEGMENTS));
	ASSERT_OK(read_files(2, _i));
	ASSERT_SAME_TEXT(&text, &trace.text);
	ck_assert(status.ended);
}
END_TEST

START_TEST(the_last_file_may_still_be_growing)
{
	assemble(&files[0], segment(0), segment(3));
	assemble(&files[1], segment(3), segment(4));
	const size_t sizes[] = { files[1].size - 1, TRACE_SIGNATURE_SIZE };
	for (int index = 0; index < 2; index++) {
		files[1].size = sizes[index];
		ASSERT_OK(read_files(2, _i));
		ck_assert(!status.ended && !status.damaged_places);
		ck_assert_uint_eq(status.segments, 4 - index);
	}
}
END_TEST

START_TEST(files_joined_out_of_order_are_refused)
{
	assemble(&files[0], segment(3), segment(SEGMENTS));
	assemble(&files[1], segment(0), segment(3));
	ASSERT_FAILS(read_files(2, true), "give them to reel as separate files");
}
END_TEST

START_TEST(different_recordings_are_refused)
{
	struct test_trace other CLEANUP(test_trace_deinit);
	test_trace_init(&other, (struct test_trace_plan){ 6, 1000, 1, 1, 10, false });
	assemble(&files[0], segment(0), segment(3));
	test_trace_copy(&other, 0, other.pieces.count, &files[1]);
	ASSERT_FAILS(read_files(2, _i), "different recordings");
}
END_TEST

START_TEST(there_can_be_more_files_than_descriptors)
{
	int descriptor AUTO_CLOSE = descriptor_with(trace.bytes.bytes, trace.bytes.size);
	char path[32];
	snprintf(path, sizeof(path), "/dev/fd/%d", descriptor);
	const char *paths[100];
	for (size_t index = 0; index < ARRAY_LENGTH(paths); index++)
		paths[index] = path;
	ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 50, 50 }), 0);
	ASSERT_OK(read_paths(paths, ARRAY_LENGTH(paths)));
	assert_whole(segment(0), segment(SEGMENTS));
}
END_TEST

START_TEST(bad_paths_are_named)
{
	ASSERT_FAILS(read_paths((const char *[]){ "/no/such" }, 1),
		     "cannot open /no/such: No such");
	ASSERT_FAILS(read_paths((const char *[]){ "/" }, 1), "/ is a folder, and holds no parts");
	ASSERT_FAILS(read_paths(NULL, 0), "no trace was given");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, clean_up);
	tcase_add_loop_test(tests, any_run_of_segments_is_a_whole_trace, 0, SEGMENTS);
	tcase_add_loop_test(tests, files_read_together_as_one, 0, 2);
	tcase_add_loop_test(tests, a_missing_file_is_a_gap, 0, 2);
	tcase_add_loop_test(tests, a_later_file_makes_up_for_a_cut_one, 0, 2);
	tcase_add_loop_test(tests, the_last_file_may_still_be_growing, 0, 2);
	tcase_add_test(tests, files_joined_out_of_order_are_refused);
	tcase_add_loop_test(tests, different_recordings_are_refused, 0, 2);
	tcase_add_test(tests, there_can_be_more_files_than_descriptors);
	tcase_add_test(tests, bad_paths_are_named);
}
