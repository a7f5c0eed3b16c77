/* A reading plan changes how much is decoded and by whom, and never what is asked for. */
#include "format/outline.h"
#include "tests/unit/support/test_trace.h"
#include "tests/unit/support/unit.h"

enum { CHUNKS = 24 };

static struct buffer file;
static uint64_t chunk_ends[CHUNKS];
static VECTOR(size_t) offsets; /* of the chunks of events */

static struct error *write_piece(void *context UNUSED, const void *bytes, size_t size)
{
	struct chunk_header header;
	if (size > CHUNK_HEADER_SIZE && chunk_header_decode(bytes, &header) &&
	    header.kind == CHUNK_EVENTS && !(header.flags & CHUNK_CHECKPOINT_FOLLOWS))
		TRY(VECTOR_PUSH(&offsets, file.size));
	buffer_put(&file, bytes, size);
	return NULL;
}

/* Most chunks have a few events that are not of the heap; some have none, and some many. */
static void write_trace(int events_in_chunk, int chunks)
{
	struct random_events random CLEANUP(random_events_deinit);
	struct trace_writer *writer AUTO(trace_writer_destroy) = NULL;
	random_events_init(&random, 7, 1000);
	ASSERT_OK(trace_writer_create(&random.header, &random.catalog,
				      (struct trace_sink){ .write = write_piece }, &writer));
	for (int chunk = 0; chunk < chunks; chunk++) {
		static const unsigned others_in_1000[] = { 0, 5, 50, 1000 };
		for (int count = 0; count < events_in_chunk;) {
			struct event event = random_event(&random);
			if (event.kind > EVENT_FREE &&
			    random_below(&random, 1000) >= others_in_1000[chunk % 4])
				continue;
			ASSERT_OK(trace_writer_add(writer, &event, 1));
			count++;
		}
		ASSERT_OK(chunk % 5 == 4 ? trace_writer_checkpoint(writer, random.time, NULL, 0)
					 : trace_writer_flush(writer, random.time));
		chunk_ends[chunk] = trace_writer_time(writer);
	}
	ASSERT_OK(trace_writer_finish(writer, random.time, "done"));
}

static void clean_up(void)
{
	buffer_deinit(&file);
	vector_deinit(&offsets);
}

static struct chunk_header header_at(size_t offset)
{
	struct chunk_header header;
	ck_assert(chunk_header_decode(file.bytes + offset, &header));
	return header;
}

/* Gives the chunk other flags, and the right checksums for what it holds now. */
static void reseal(size_t offset, unsigned flags)
{
	struct chunk_header header = header_at(offset);
	struct buffer bytes CLEANUP(buffer_deinit) = { 0 };
	header.flags = flags;
	header.stored_checksum =
		chunk_checksum(file.bytes + offset + CHUNK_HEADER_SIZE, header.stored_size);
	chunk_header_encode(&header, &bytes);
	memcpy(file.bytes + offset, bytes.bytes, bytes.size);
}

struct result {
	uint64_t hash; /* of the events that were asked for */
	uint64_t asked;
	uint64_t given;
	struct trace_status status;
};

static uint64_t add_to_hash(uint64_t hash, const struct event *event)
{
	struct event copy;
	memcpy(&copy, event, sizeof(copy));
	if (event->kind == EVENT_COUNTERS) {
		hash += chunk_checksum(event->counters.readings,
				       COUNTERS_MAX * sizeof(struct counter_reading));
		copy.counters.readings = NULL;
	}
	return hash * 1000003 + chunk_checksum(&copy, sizeof(copy));
}

/* Gives up after `batches`, as a closed pipe makes a command do. */
static struct result read_some(struct reading_plan plan, struct reading_plan asked, size_t batches)
{
	int descriptor AUTO_CLOSE = descriptor_with(file.bytes, file.size);
	struct trace_reader *reader AUTO(trace_reader_destroy) = NULL;
	ASSERT_OK(trace_reader_create(descriptor, "test", &reader));
	ASSERT_OK(trace_reader_set_plan(reader, plan));
	struct result result = { 0 };
	for (struct event_batch batch = { 0 }; !batch.end && batches--;) {
		ASSERT_OK(trace_reader_next(reader, &batch));
		result.hash += batch.restart;
		result.given += batch.count;
		for (size_t index = 0; index < batch.count; index++) {
			const struct event *event = &batch.events[index];
			if (!(reading_plan_kinds(&asked, event->time, event->time) &
			      KIND(event->kind)))
				continue;
			result.hash = add_to_hash(result.hash, event);
			result.asked++;
		}
	}
	result.status = *trace_reader_status(reader);
	return result;
}

static struct result assert_same_as_full_read(struct reading_plan plan)
{
	struct result full = read_some(READ_EVERYTHING, plan, SIZE_MAX);
	struct result planned = read_some(plan, plan, SIZE_MAX);
	ck_assert_uint_eq(planned.asked, full.asked);
	ck_assert_uint_eq(planned.hash, full.hash);
	ck_assert_mem_eq(&planned.status, &full.status, sizeof(full.status));
	return planned;
}

enum { AS_WRITTEN, WITHOUT_OUTLINES, DAMAGED, CUT, VARIANT_COUNT };

static void make_variant(int variant)
{
	VECTOR_FOR_EACH(offset, &offsets) {
		if (variant == WITHOUT_OUTLINES)
			reseal(*offset, 0);
	}
	file.bytes[offsets.items[2] + 100] ^= variant == DAMAGED;
	file.size = variant == CUT ? offsets.items[offsets.count - 1] + 100 : file.size;
}

START_TEST(a_window_has_all_that_it_asks_for)
{
	enum { EVENTS = 1500 };
	write_trace(EVENTS, CHUNKS);
	make_variant(_i);
	for (unsigned kind = 0; kind < EVENT_KIND_COUNT; kind++) {
		/* A chunk's first and last events may have the very time of its neighbour's. */
		struct reading_plan plan = { chunk_ends[kind] + kind % 2, chunk_ends[kind + 1],
					     KIND(kind),
					     .later_kinds = KIND(EVENT_KIND_COUNT - 1 - kind) };
		assert_same_as_full_read(plan);
	}
	struct reading_plan late = { chunk_ends[20] + 1, .to = chunk_ends[21] - 1 };
	ck_assert_uint_lt(assert_same_as_full_read(late).given, 3 * EVENTS);
	/* Every fourth chunk has too many notes for its outline, and another fourth has none. */
	late.earlier_kinds = KIND(EVENT_NOTE);
	ck_assert_uint_lt(assert_same_as_full_read(late).given,
			  (_i == WITHOUT_OUTLINES ? 19 : 9) * EVENTS);
}
END_TEST

START_TEST(threads_give_what_one_gives)
{
	write_trace(20000, 12);
	make_variant(_i);
	ck_assert_uint_gt(header_at(offsets.items[0]).raw_size, 64 << 10);
	for (unsigned threads = 1; threads <= 8; threads *= 2) {
		struct reading_plan plan = { .to = UINT64_MAX, .threads = threads };
		plan.checks_outlines = true;
		assert_same_as_full_read(plan);
		read_some(plan, plan, 40 * threads);
	}
}
END_TEST

/* A user that does next to nothing has to wait, so further threads decode whole chunks ahead. */
START_TEST(a_quick_user_gets_the_events_in_order)
{
	enum { EVENTS = 4 << 20, IN_CHUNK = 1 << 18 };
	struct random_events random CLEANUP(random_events_deinit);
	struct trace_writer *writer AUTO(trace_writer_destroy) = NULL;
	random_events_init(&random, 7, 1);
	ASSERT_OK(trace_writer_create(&random.header, &random.catalog, sink_into(&file), &writer));
	for (uint64_t time = 0; time < EVENTS;) {
		struct event events[BATCH_MAX_EVENTS];
		for (size_t index = 0; index < ARRAY_LENGTH(events); index++)
			events[index] = (struct event){ .time = time++, .kind = EVENT_ALLOC };
		ASSERT_OK(trace_writer_add(writer, events, ARRAY_LENGTH(events)));
		ASSERT_OK(time % IN_CHUNK ? NULL : trace_writer_flush(writer, 0));
	}

	int descriptor AUTO_CLOSE = descriptor_with(file.bytes, file.size);
	struct trace_reader *reader AUTO(trace_reader_destroy) = NULL;
	ASSERT_OK(trace_reader_create(descriptor, "test", &reader));
	ASSERT_OK(
		trace_reader_set_plan(reader, (struct reading_plan){ .to = EVENTS, .threads = 6 }));
	uint64_t count = 0;
	for (struct event_batch batch = { 0 }; !batch.end; count += batch.count) {
		ASSERT_OK(trace_reader_next(reader, &batch));
		ck_assert(!batch.count || batch.events->time == count);
	}
	ck_assert_uint_eq(count, EVENTS);
}
END_TEST

/* The last byte of an outline is of its events, and the first of the kinds that it omits. */
START_TEST(an_outline_that_differs_is_damage_if_it_is_checked)
{
	write_trace(1500, 4);
	size_t offset = offsets.items[2];
	struct chunk_header header = header_at(offset);
	struct cursor stored =
		cursor_over(file.bytes + offset + CHUNK_HEADER_SIZE, header.stored_size);
	struct outline outline;
	ck_assert(outline_find(&header, stored, &outline));
	size_t place =
		_i ? (size_t)(outline.payload.end - 1 - stored.at) : stored_frame_size(stored);
	file.bytes[offset + CHUNK_HEADER_SIZE + place] ^= 1;
	reseal(offset, header.flags);

	struct reading_plan plan = READ_EVERYTHING;
	ck_assert_str_eq(read_some(plan, plan, SIZE_MAX).status.first_damage, "");
	plan.checks_outlines = true;
	ck_assert(strstr(read_some(plan, plan, SIZE_MAX).status.first_damage, "outline differs"));
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, NULL, clean_up);
	tcase_add_loop_test(tests, a_window_has_all_that_it_asks_for, 0, VARIANT_COUNT);
	tcase_add_loop_test(tests, threads_give_what_one_gives, 0, VARIANT_COUNT);
	tcase_add_test(tests, a_quick_user_gets_the_events_in_order);
	tcase_add_loop_test(tests, an_outline_that_differs_is_damage_if_it_is_checked, 0, 2);
}
