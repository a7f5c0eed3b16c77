/* Chunks that this writer never makes: those of later versions, and those past the limits. */
#include "format/chunk_writer.h"
#include "format/columns.h"
#include "format/definitions.h"
#include "format/event_model.h"
#include "tests/unit/support/test_trace.h"
#include "tests/unit/support/unit.h"

#define BYTES(text) text, sizeof(text) - 1
#define RESOLUTION_10 "\x06\x01\x0a"
#define ONE_ALLOC "\x00\x01\x00\x02\x01\x00\x06\x01\x00\x08\x01\x08\x0a\x01\x00\x0c\x01\x20"
#define ONE_RSS "\x00\x01\x0a\x02\x01\x00\x1a\x01\x09"
#define ONE_FORK "\x00\x01\x0b\x02\x01\x00"

static struct chunk_writer writer;
static struct buffer file;
static struct buffer payload;
static struct buffer text;
static struct trace_status status;
static uint64_t sequence;

static void put_chunk(struct chunk_header header, const void *bytes, size_t size)
{
	struct buffer chunk CLEANUP(buffer_deinit) = { 0 };
	buffer_put(&payload, bytes, size);
	header.sequence = sequence++;
	ASSERT_OK(chunk_writer_encode(&writer, header, &payload, NULL, &chunk));
	buffer_put(&file, chunk.bytes, chunk.size);
	payload.size = 0;
}

static void put(unsigned kind, const void *bytes, size_t size)
{
	put_chunk((struct chunk_header){ .kind = kind }, bytes, size);
}

static void set_up(void)
{
	ASSERT_OK(chunk_writer_init(&writer));
	ASSERT_OK(trace_write_signature(sink_into(&file)));
	put(CHUNK_SEGMENT, BYTES(RESOLUTION_10));
}

static void clean_up(void)
{
	chunk_writer_deinit(&writer);
	buffer_deinit(&file);
	buffer_deinit(&payload);
	buffer_deinit(&text);
}

static struct error *finish_and_read(void)
{
	put_chunk((struct chunk_header){ .kind = CHUNK_END, .from_time = 100, .to_time = 100 },
		  NULL, 0);
	TRY(read_back(&file, &text, &status));
	buffer_put_byte(&text, 0);
	return NULL;
}

static void assert_reads_as(const char *expected)
{
	ASSERT_OK(finish_and_read());
	ck_assert_str_eq(status.first_damage, "");
	ck_assert_str_eq((char *)text.bytes, expected);
}

static void assert_damage(const char *damage)
{
	ASSERT_OK(finish_and_read());
	ck_assert_msg(strstr(status.first_damage, damage), "'%s'", status.first_damage);
}

START_TEST(what_a_later_version_adds_is_skipped)
{
	put(99, BYTES("anything"));
	put(CHUNK_SEGMENT, BYTES(RESOLUTION_10 "\x7e\x03new"));
	/* A thread with a fourth field, in an image of an unknown origin; and an unknown table. */
	put(CHUNK_DEFINITIONS,
	    BYTES("\xa0\x01\x01\x01\xa2\x01\x01\x07\xa4\x01\x01\x00\xa6\x01\x01\x63"
		  "\xa8\x01\x01\x00\xaa\x01\x01\x00\xac\x01\x01\x00"
		  "\xc0\x01\x01\x01\xc2\x01\x01\x01\xc4\x01\x01\x08\xc6\x01\x01\x00\xc8\x01\x01\x09"
		  "\x80\x02\x01\x05"));
	/* An unknown event, which still changes the thread and the time, and then a fork. */
	put_chunk((struct chunk_header){ .kind = CHUNK_EVENTS, .flags = 0x80, .to_time = 50 },
		  BYTES("\x00\x02\x9f\x0b\x02\x02\x02\x01\x04\x01\x01\x50\x03new"));
	assert_reads_as("event 1e b 0 ' thread 7 0 2 0 ' ' 8 ' whole\n");
}
END_TEST

START_TEST(a_call_of_a_later_version_is_unknown_and_keeps_its_link)
{
	put(CHUNK_EVENTS, BYTES(ONE_ALLOC "\x1e\x03\x00\x7e\x02"));
	assert_reads_as("event 0 0 0 10 8 by 0 11 ' thread 0 0 0 0 ' ' 0 ' whole\n");
}
END_TEST

START_TEST(a_known_kind_may_ask_to_be_understood)
{
	put_chunk((struct chunk_header){ .kind = CHUNK_EVENTS, .flags = CHUNK_MUST_UNDERSTAND },
		  BYTES(ONE_FORK));
	assert_reads_as("event 0 b 0 ' thread 0 0 0 0 ' ' 0 ' whole\n");
}
END_TEST

START_TEST(what_must_be_understood_is_refused)
{
	const unsigned kinds[] = { CHUNK_SEGMENT, CHUNK_DEFINITIONS, CHUNK_EVENTS, CHUNK_END };
	if (_i < (int)ARRAY_LENGTH(kinds))
		put(kinds[_i], BYTES("\x7f\x01x"));
	else
		put_chunk((struct chunk_header){ .kind = 99, .flags = CHUNK_MUST_UNDERSTAND }, NULL,
			  0);
	ASSERT_FAILS(finish_and_read(),
		     "x.reel uses a part of the format that this reel does not know");
}
END_TEST

START_TEST(a_newer_version_is_refused)
{
	file.bytes[TRACE_MAGIC_SIZE] = FORMAT_VERSION + 1;
	ASSERT_FAILS(finish_and_read(), "has format version 2, and this reel reads up to 1");
}
END_TEST

static const struct {
	unsigned kind;
	const char *bytes;
	size_t size;
	const char *damage;
} malformed[] = {
	{ CHUNK_SEGMENT, BYTES(""), "no time resolution" },
	{ CHUNK_SEGMENT, BYTES("\x06\x01\x0b"), "another recording" },
	{ CHUNK_SEGMENT, BYTES("\x06\x01\x80"), "column 3 of the header" },
	{ CHUNK_EVENTS, BYTES("\x00\x05x"), "runs past the end" },
	{ CHUNK_EVENTS, BYTES("\x02\x01\x00\x00\x01\x0b"), "out of order" },
	{ CHUNK_EVENTS, BYTES("\x00\x01\x0b"), "malformed" }, /* no time */
	{ CHUNK_EVENTS, BYTES("\x00\x01\x0b\x02\x01\x01"),
	  "malformed" }, /* after the chunk's end */
	{ CHUNK_EVENTS, BYTES(ONE_FORK "\x08\x01\x01"), "malformed" }, /* a size left over */
	{ CHUNK_EVENTS, BYTES("\x00\x01\x8b\x02\x01\x00\x04\x01\x01"),
	  "malformed" }, /* no thread 1 */
	{ CHUNK_EVENTS, BYTES("\x00\x01\x01\x02\x01\x00\x0e\x01\x01"),
	  "malformed" }, /* frees nothing */
	{ CHUNK_EVENTS, BYTES("\x00\x01\x00\x02\x01\x00\x06\x01\x00\x08\x01\x01\x0a\x01\x01"),
	  "malformed" }, /* reuses nothing */
	/* Marks: past the last event, without a code, on a fork, and with an unknown link. */
	{ CHUNK_EVENTS, BYTES(ONE_ALLOC "\x1e\x02\x01\x04"), "malformed" },
	{ CHUNK_EVENTS, BYTES(ONE_ALLOC "\x1e\x01\x00"), "malformed" },
	{ CHUNK_EVENTS, BYTES(ONE_FORK "\x1e\x02\x00\x04"), "malformed" },
	{ CHUNK_EVENTS, BYTES(ONE_ALLOC "\x1e\x02\x00\x17"), "malformed" },
	/* Parts of the RSS: larger than the whole, and only one of the two. */
	{ CHUNK_EVENTS, BYTES(ONE_RSS "\x20\x02\x0a\x00"), "malformed" },
	{ CHUNK_EVENTS, BYTES(ONE_RSS "\x20\x01\x01"), "malformed" },
	{ CHUNK_CHECKPOINT, BYTES(""), "out of place" },
	{ CHUNK_DEFINITIONS, BYTES("\x00\x01\x01\x02\x01x"), "lacks its end" },
	{ CHUNK_DEFINITIONS, BYTES("\x00\x01\x01\x02\x04x\0y\0"), "more values than rows" },
	{ CHUNK_DEFINITIONS, BYTES("\x00\x04\x80\x80\x80\x08"), "more rows than the limit" },
	{ CHUNK_DEFINITIONS, BYTES("\x80\x01\x01\x01\x82\x01\x01\x00\x84\x01\x01\x01"),
	  "is missing" },
	{ CHUNK_DEFINITIONS, BYTES("\x80\x01\x01\x01\x82\x01\x01\x00\x84\x01\x01\x00"),
	  "lacks its frame" },
};

START_TEST(malformed_contents_are_damage)
{
	put(malformed[_i].kind, malformed[_i].bytes, malformed[_i].size);
	assert_damage(malformed[_i].damage);
}
END_TEST

START_TEST(times_fit_the_resolution_and_go_forward)
{
	const uint64_t times[][2] = { { 25, 30 }, { 20, 35 }, { 30, 20 }, { 10, 30 } };
	put_chunk((struct chunk_header){ .kind = CHUNK_EVENTS, .to_time = 20 }, NULL, 0);
	put_chunk((struct chunk_header){ .kind = CHUNK_EVENTS,
					 .from_time = times[_i][0],
					 .to_time = times[_i][1] },
		  NULL, 0);
	assert_damage("impossible times");
}
END_TEST

static void put_run(unsigned column, uint8_t byte, size_t count)
{
	uint8_t *run AUTO_FREE = malloc(count);
	column_put(&payload, column, memset(run, byte, count), count);
}

/* Rows whose fields are 1 where `ones` has a bit, and otherwise 0. */
static void put_rows(enum catalog_table table, size_t rows, unsigned fields, unsigned ones)
{
	struct buffer count CLEANUP(buffer_deinit) = { 0 };
	buffer_put_varint(&count, rows);
	column_move(&payload, table * COLUMNS_PER_TABLE, &count);
	for (unsigned field = 0; field < fields; field++)
		put_run(table * COLUMNS_PER_TABLE + 1 + field, ones >> field & 1, rows);
}

static void assert_limit(bool exceeded, const char *damage)
{
	if (exceeded)
		assert_damage(damage);
	else
		assert_reads_as("");
}

START_TEST(stack_depth_is_limited)
{
	put_rows(TABLE_FRAMES, 1, 5, 2);
	put_rows(TABLE_STACKS, STACK_MAX_DEPTH + _i, 2, 3);
	put(CHUNK_DEFINITIONS, NULL, 0);
	assert_limit(_i, "a stack is deeper than the limit of 4096");
}
END_TEST

START_TEST(inlining_depth_is_limited)
{
	put_rows(TABLE_LOCATIONS, INLINE_MAX_DEPTH + _i, 4, 12);
	put(CHUNK_DEFINITIONS, NULL, 0);
	assert_limit(_i, "inlining is deeper than the limit of 1024");
}
END_TEST

START_TEST(string_length_is_limited)
{
	put_run(0, 1, 1);
	put_run(1, 'x', STRING_MAX_LENGTH + _i + 1);
	payload.bytes[payload.size - 1] = 0;
	put(CHUNK_DEFINITIONS, NULL, 0);
	assert_limit(_i, "a string is longer than the limit of 65535");
}
END_TEST

START_TEST(events_in_a_chunk_are_limited)
{
	put_run(COLUMN_OPERATION, OPERATION_KIND_MASK, CHUNK_MAX_EVENTS + _i);
	put_run(COLUMN_TIME, 0, CHUNK_MAX_EVENTS + _i);
	put(CHUNK_EVENTS, NULL, 0);
	assert_limit(_i, "more events than the limit");
}
END_TEST

START_TEST(chunk_size_is_limited)
{
	put_run(50, 0, CHUNK_MAX_RAW_SIZE - 5 + _i);
	put(CHUNK_EVENTS, NULL, 0);
	assert_limit(_i, "larger than the limit of 32 MiB");
}
END_TEST

START_TEST(a_chunk_without_its_padding_is_not_decompressed)
{
	uint8_t frame[200];
	put_run(200, 0, _i ? 5000 : 500000);
	struct chunk_header header = {
		.kind = _i ? CHUNK_DEFINITIONS : CHUNK_EVENTS,
		.sequence = sequence++,
		.raw_size = payload.size,
		.stored_size = ZSTD_compress(frame, sizeof(frame), payload.bytes, payload.size, 1),
	};
	header.stored_checksum = chunk_checksum(frame, header.stored_size);
	chunk_header_encode(&header, &file);
	buffer_put(&file, frame, header.stored_size);
	payload.size = 0;
	assert_damage("expands by more than the limit");
}
END_TEST

/* Checking each of these in turn would mean 270 GB of checksums, and the test's timeout. */
START_TEST(nested_headers_take_linear_time)
{
	struct chunk_header header = { .kind = CHUNK_EVENTS, .stored_size = 4 << 20 };
	while (file.size < 7 << 20)
		chunk_header_encode(&header, &file);
	assert_damage("fails its checksum");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, clean_up);
	tcase_add_test(tests, what_a_later_version_adds_is_skipped);
	tcase_add_test(tests, a_call_of_a_later_version_is_unknown_and_keeps_its_link);
	tcase_add_test(tests, a_known_kind_may_ask_to_be_understood);
	tcase_add_loop_test(tests, what_must_be_understood_is_refused, 0, 5);
	tcase_add_test(tests, a_newer_version_is_refused);
	tcase_add_loop_test(tests, malformed_contents_are_damage, 0, ARRAY_LENGTH(malformed));
	tcase_add_loop_test(tests, times_fit_the_resolution_and_go_forward, 0, 4);
	tcase_add_loop_test(tests, stack_depth_is_limited, 0, 2);
	tcase_add_loop_test(tests, inlining_depth_is_limited, 0, 2);
	tcase_add_loop_test(tests, string_length_is_limited, 0, 2);
	tcase_add_loop_test(tests, events_in_a_chunk_are_limited, 0, 2);
	tcase_add_loop_test(tests, chunk_size_is_limited, 0, 2);
	tcase_add_loop_test(tests, a_chunk_without_its_padding_is_not_decompressed, 0, 2);
	tcase_add_test(tests, nested_headers_take_linear_time);
}
