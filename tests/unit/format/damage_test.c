/* A damaged trace gives exactly what is intact, and never passes for whole. */
#include "tests/unit/support/test_trace.h"
#include "tests/unit/support/unit.h"

static struct test_trace trace;
static struct buffer file;
static struct buffer text;
static struct buffer expected;
static struct trace_status status;

static void make_trace(bool checkpoints)
{
	test_trace_init(&trace, (struct test_trace_plan){ .seed = 13,
							  .resolution = 1000,
							  .segments = 3,
							  .flushes = 2,
							  .events = 6,
							  .checkpoints = checkpoints });
}

static void clean_up(void)
{
	test_trace_deinit(&trace);
	buffer_deinit(&file);
	buffer_deinit(&text);
	buffer_deinit(&expected);
}

static size_t piece_at(size_t offset)
{
	size_t index = 0;
	while (offset >= trace.pieces.items[index].offset + trace.pieces.items[index].size)
		index++;
	return index;
}

/* The file reads as the trace does without this piece and the rest of its segment. */
static void assert_reads_without(size_t lost)
{
	size_t end = trace.pieces.count - 1;
	size_t resumed = lost + 1;
	while (resumed < end && trace.pieces.items[resumed].header.kind != CHUNK_SEGMENT)
		resumed++;
	expected.size = 0;
	test_trace_expect(&trace, 0, lost, &expected);
	if (lost < end) {
		test_trace_expect_gap(&trace, lost, resumed, "the trace is damaged", &expected);
		test_trace_expect(&trace, resumed, end, &expected);
	}
	ASSERT_OK(read_back(&file, &text, &status));
	ASSERT_SAME_TEXT(&text, &expected);
	if (status.ended != (lost < end) || (lost < end && status.damaged_places != 1))
		ck_abort_msg("wrong status without piece %zu: %s", lost, status.first_damage);
}

static void assert_all_is_read_with_damage(const char *damage)
{
	ASSERT_OK(read_back(&file, &text, &status));
	ASSERT_SAME_TEXT(&text, &trace.text);
	ck_assert_uint_eq(status.damaged_places, 1);
	ck_assert_msg(strstr(status.first_damage, damage), "%s", status.first_damage);
}

START_TEST(a_cut_at_any_byte_gives_the_whole_chunks)
{
	make_trace(true);
	test_trace_copy(&trace, 0, trace.pieces.count, &file);
	while (file.size--) {
		size_t piece = piece_at(file.size);
		struct error *error = read_back(&file, &text, &status);
		if (piece < 2) {
			ASSERT_FAILS(error, !file.size ? "is empty"
					    : piece    ? "ends before its header"
						       : "ends within its signature");
			continue;
		}
		ASSERT_OK(error);
		expected.size = 0;
		test_trace_expect(&trace, 0, piece, &expected);
		ASSERT_SAME_TEXT(&text, &expected);
		if (status.ended || status.damaged_places ||
		    status.end_time != trace.pieces.items[piece - 1].header.to_time)
			ck_abort_msg("wrong status for a cut at byte %zu", file.size);
	}
}
END_TEST

START_TEST(a_change_of_any_byte_costs_the_rest_of_its_segment)
{
	make_trace(_i);
	test_trace_copy(&trace, 0, trace.pieces.count, &file);
	uint64_t state = 1;
	for (size_t offset = 0; offset < file.size; offset++) {
		file.bytes[offset] ^= 1 + next_random(&state) % 255;
		if (offset < TRACE_MAGIC_SIZE)
			assert_all_is_read_with_damage("at byte 0, something else stands");
		else if (offset < TRACE_SIGNATURE_SIZE)
			ASSERT_FAILS(read_back(&file, &text, &status), "use a newer reel");
		else
			assert_reads_without(piece_at(offset));
		file.bytes[offset] = trace.bytes.bytes[offset];
	}
}
END_TEST

START_TEST(a_dropped_chunk_or_part_of_one_is_noticed)
{
	make_trace(_i);
	for (size_t lost = 1; lost < trace.pieces.count; lost++) {
		const struct test_piece *piece = &trace.pieces.items[lost];
		const size_t kept[] = { 0, 2, 20, CHUNK_HEADER_SIZE, piece->size - 2 };
		for (size_t index = 0; index < ARRAY_LENGTH(kept); index++) {
			file.size = 0;
			buffer_put(&file, trace.bytes.bytes, piece->offset + kept[index]);
			test_trace_copy(&trace, lost + 1, trace.pieces.count, &file);
			assert_reads_without(lost);
		}
	}
}
END_TEST

START_TEST(a_repeated_chunk_counts_once)
{
	make_trace(true);
	for (size_t repeated = 1; repeated < trace.pieces.count; repeated++) {
		file.size = 0;
		test_trace_copy(&trace, 0, repeated + 1, &file);
		test_trace_copy(&trace, repeated, trace.pieces.count, &file);
		assert_all_is_read_with_damage(repeated + 1 < trace.pieces.count
						       ? "out of order"
						       : "more follows the end");
	}
}
END_TEST

/* The longest run of rubbish makes a header straddle two of the reader's searches. */
START_TEST(rubbish_between_chunks_costs_nothing)
{
	make_trace(true);
	for (size_t before = 0; before <= trace.pieces.count; before++) {
		file.size = 0;
		test_trace_copy(&trace, 0, before, &file);
		buffer_printf(&file, "%*s", _i && before ? 65536 - 4 * (int)before : 1, "");
		test_trace_copy(&trace, before, trace.pieces.count, &file);
		assert_all_is_read_with_damage("at byte");
	}
}
END_TEST

START_TEST(a_chunk_of_another_recording_is_not_used)
{
	make_trace(true);
	struct test_trace other CLEANUP(test_trace_deinit);
	test_trace_init(&other, (struct test_trace_plan){ 12, 1000, 1, 3, 6, false });
	test_trace_copy(&trace, 0, 2, &file);
	test_trace_copy(&other, 2, 3, &file);
	test_trace_copy(&trace, 3, trace.pieces.count, &file);
	assert_reads_without(2);
	ck_assert(strstr(status.first_damage, "another recording"));
}
END_TEST

START_TEST(a_missing_start_needs_a_checkpoint)
{
	make_trace(_i);
	test_trace_copy(&trace, 0, 1, &file);
	test_trace_copy(&trace, test_trace_segment(&trace, 1), trace.pieces.count, &file);
	ASSERT_OK(read_back(&file, &text, &status));
	ck_assert_str_eq(status.first_damage,
			 _i ? "" : "at byte 12, the start of the recording is missing");
}
END_TEST

START_TEST(a_cut_within_a_needed_checkpoint_is_damage)
{
	make_trace(true);
	size_t first = test_trace_segment(&trace, 1);
	size_t last = first + 1;
	for (bool incomplete = true; incomplete; last++) {
		incomplete = test_piece_in_checkpoint(&trace.pieces.items[last]);
		file.size = 0;
		test_trace_copy(&trace, 0, 1, &file);
		test_trace_copy(&trace, first, last, &file);
		ASSERT_OK(read_back(&file, &text, &status));
		ck_assert_int_eq(!!strstr(status.first_damage, "checkpoint is incomplete"),
				 incomplete);
	}
	ck_assert_uint_gt(last, first + 3);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, clean_up);
	tcase_add_test(tests, a_cut_at_any_byte_gives_the_whole_chunks);
	tcase_add_loop_test(tests, a_change_of_any_byte_costs_the_rest_of_its_segment, 0, 2);
	tcase_add_loop_test(tests, a_dropped_chunk_or_part_of_one_is_noticed, 0, 2);
	tcase_add_test(tests, a_repeated_chunk_counts_once);
	tcase_add_loop_test(tests, rubbish_between_chunks_costs_nothing, 0, 2);
	tcase_add_test(tests, a_chunk_of_another_recording_is_not_used);
	tcase_add_loop_test(tests, a_missing_start_needs_a_checkpoint, 0, 2);
	tcase_add_test(tests, a_cut_within_a_needed_checkpoint_is_damage);
}
